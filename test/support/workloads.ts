import { capture } from '../../lib/lab/subprocess.ts';
import { apply, kubectl } from './lab.ts';

// Real workloads whose pods can be told to go unready or to crash. The flags are in a volume, so they outlive a restart.

const SERVER = `
[ -e /data/crash ] && exit 1
touch /data/ready; httpd -p 8080 -h /data; trap 'exit 0' TERM; trap 'exit 1' USR1
sleep 86400 & wait`;

export function podSpec(lab, { script = SERVER, probe = true, ...more } = {}) {
  const readinessProbe = {
    httpGet: { path: '/ready', port: 8080 },
    periodSeconds: 1,
    timeoutSeconds: 20,
    failureThreshold: 1,
  };
  const container = {
    name: 'main',
    image: lab.image,
    command: ['sh', '-c', script],
    volumeMounts: [{ name: 'data', mountPath: '/data' }],
  };
  return {
    containers: [{ ...container, ...(probe && { readinessProbe }) }],
    volumes: [{ name: 'data', emptyDir: { medium: 'Memory' } }],
    terminationGracePeriodSeconds: 1,
    ...more,
  };
}

/** A namespace, and what a test does to the workloads in it. */
export async function namespaceOn(lab, namespace, labels = {}) {
  const run = (...args) => kubectl(lab, '--namespace', namespace, ...args);
  const create = (apiVersion, kind, metadata, rest) =>
    apply(lab, { apiVersion, kind, metadata: { namespace, ...metadata }, ...rest });
  await run('create', 'namespace', namespace);
  await run('wait', '--for=create', 'serviceaccount/default', '--timeout=2m');
  const podsOf = async (app) =>
    JSON.parse(await run('get', 'pods', '-l', `app=${app}`, '-o', 'json')).items.filter(
      ({ metadata }) => !metadata.deletionTimestamp,
    );
  const readyOf = async (app) =>
    (await podsOf(app))
      .filter(({ status }) => status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True'))
      .map(({ metadata }) => metadata.name);
  const inEach = (pods, command) => Promise.all(pods.map((pod) => run('exec', pod, '--', 'sh', '-c', command)));

  async function untilReady(app, count) {
    for (let tries = 0; tries < 400; tries++) {
      const ready = await readyOf(app);
      if (ready.length === count) return ready;
      await new Promise((resolve) => setTimeout(resolve, 500));
    }
    throw new Error(`${namespace}/${app} never had ${count} ready pods`);
  }

  return {
    ...{ namespace, run, create, podsOf, readyOf, untilReady },
    /** Resolves to its pods' names, once `ready` of them are. */
    async deploy(
      name,
      { kind = 'Deployment', replicas = 3, ready = replicas, pod = {}, metadata = {}, app = name, ...spec } = {},
    ) {
      const own = { app, ...labels, ...(app !== name && { set: name }) };
      const template = { metadata: { labels: own }, spec: podSpec(lab, pod) };
      await create(
        'apps/v1',
        kind,
        { name, ...metadata },
        { spec: { replicas, selector: { matchLabels: own }, template, ...spec } },
      );
      return untilReady(app, ready);
    },
    barePod: (name, metadata = {}, pod = {}) =>
      create('v1', 'Pod', { name, labels: { app: name, ...labels }, ...metadata }, { spec: podSpec(lab, pod) }),
    async protect(name, selector, minAvailable) {
      await run('create', 'pdb', name, `--selector=${selector}`, `--min-available=${minAvailable}`);
      await run('wait', `pdb/${name}`, '--for=jsonpath={.status.observedGeneration}=1', '--timeout=2m');
    },
    expose: (app) => create('v1', 'Service', { name: app }, { spec: { selector: { app }, ports: [{ port: 8080 }] } }),
    /** An owner of a kind that Seatrial does not read. The garbage collector leaves its pods alone while it exists. */
    async owner(name) {
      const uid = await run('create', 'configmap', name, '-o', 'jsonpath={.metadata.uid}');
      return { ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name, uid, controller: true }] };
    },
    turnUnready: (pods) => inEach(pods, 'rm /data/ready'),
    turnReady: (pods) => inEach(pods, 'touch /data/ready'),
    // The command may be killed with its container.
    crash: (pods, { forGood = true } = {}) =>
      inEach(pods, `${forGood ? 'touch /data/crash; ' : ''}kill -USR1 1`).catch(() => undefined),
    async evict(name) {
      const eviction = JSON.stringify({ apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name, namespace } });
      const path = `/api/v1/namespaces/${namespace}/pods/${name}/eviction`;
      const { status, stderr } = await capture(
        [lab.kubectl, '--kubeconfig', lab.kubeconfig, 'create', '--raw', path, '-f', '-'],
        { input: eviction },
      );
      if (status !== 0) throw new Error(stderr);
    },
  };
}
