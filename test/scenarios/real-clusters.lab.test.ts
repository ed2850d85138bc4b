import { describe, expect, test } from 'vitest';
import { podManifest } from '../../lib/kit/pods/manifests.ts';
import { PODS } from '../../lib/kubernetes/objects/kinds.ts';
import { parseQuantity } from '../../lib/kubernetes/objects/quantity.ts';
import { concurrentEvictions } from '../../lib/scenarios/concurrent-evictions/scenario.ts';
import { kubeletPodCleanup } from '../../lib/scenarios/kubelet-pod-cleanup/scenario.ts';
import { terminalPodEviction } from '../../lib/scenarios/terminal-pod-eviction/scenario.ts';
import { runLocally } from '../../lib/workflow/run-locally.ts';
import { faultProxy } from '../support/fault-proxy.ts';
import { apply, kubectl, useLab } from '../support/lab.ts';
import { scenarioOf } from '../support/scenario-of.ts';
import { dependenciesFor, runTrial } from '../support/trials.ts';

// What clusters that people depend on do to our runs. The proxy plays the admission webhooks and policy engines.
const lab = useLab({ nodes: 3 });

async function through(fault, scenario, { onTestFinished }, options = {}) {
  const { kubeconfig } = await faultProxy(lab().kubeconfig, fault, onTestFinished);
  const { result } = await runTrial(scenario, { on: { image: lab().image, kubeconfig }, ...options });
  expect(result.leftovers).toEqual([]);
  return result;
}

const creates = ({ method, path }, plural) => method === 'POST' && path.endsWith(`/${plural}`);
const healthy = () => undefined;
const two = { params: { pods: 2 } };

/** Gives each new namespace a quota, once the quota's controller enforces it. */
const withQuota = (hard) => async (exchange) => {
  if (!creates(exchange, 'namespaces')) return undefined;
  const answer = await exchange.forward();
  const namespace = exchange.body.metadata.name;
  await apply(lab(), {
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { name: 'quota', namespace },
    spec: { hard },
  });
  await kubectl(lab(), '-n', namespace, 'wait', 'quota/quota', '--for=jsonpath={.status.hard}', '--timeout=2m');
  return answer;
};

describe.concurrent("a cluster's own rules", () => {
  test('our pods carry the configured labels, annotations, priority class and pull secret, under restricted Pod Security', async (context) => {
    await apply(
      lab(),
      {
        apiVersion: 'scheduling.k8s.io/v1',
        kind: 'PriorityClass',
        metadata: { name: 'low' },
        value: -5,
        preemptionPolicy: 'Never',
      },
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'seatrial-system' } },
    );
    await kubectl(
      lab(),
      ...'-n seatrial-system create secret docker-registry pull --docker-server=lab.invalid --docker-username=u --docker-password=p'.split(
        ' ',
      ),
    );
    const seen = {};
    const look = async (run) => {
      seen.pod = await run.create(PODS, podManifest(run, 'pod', { role: 'pod' }));
      const read = async (...what) =>
        JSON.parse(await kubectl(lab(), '-n', run.namespace, 'get', ...what, '-o', 'json'));
      [seen.namespace, seen.secret] = [await read('namespace', run.namespace), await read('secret', 'pull')];
      seen.refusal = await run
        .create(PODS, podManifest(run, 'root', { role: 'pod', spec: { securityContext: {} } }))
        .catch(String);
    };
    const extra = { labels: { team: 'platform', audited: true }, annotations: { 'example.com/owner': 'a b' } };
    const cluster = { pods: { ...extra, priorityClassName: 'low', pullSecrets: ['pull'] }, namespaces: extra };
    expect((await through(healthy, scenarioOf([look]), context, { cluster })).verdict).toBe('passed');

    const metadata = { labels: { team: 'platform', audited: 'true' }, annotations: extra.annotations };
    expect(seen.namespace).toMatchObject({ metadata });
    expect(seen.pod).toMatchObject({ metadata, spec: { priority: -5, imagePullSecrets: [{ name: 'pull' }] } });
    expect(seen.pod.metadata.labels['sidecar.istio.io/inject']).toBe('false');
    expect(atob(seen.secret.data['.dockerconfigjson'])).toContain('lab.invalid');
    expect(seen.refusal).toContain('violates PodSecurity "restricted:latest"');
  });

  test('a pull secret that is not there is inconclusive, with the command that makes it', async (context) => {
    const result = await through(healthy, scenarioOf([]), context, { cluster: { pods: { pullSecrets: ['absent'] } } });
    expect(result).toMatchObject({
      verdict: 'inconclusive',
      remedy: expect.stringContaining('create secret docker-registry absent'),
    });
  });

  test('a quota with room passes, since our pods set requests and limits', async (context) => {
    const hard = { 'requests.cpu': '1', 'requests.memory': '1Gi', 'limits.cpu': '1', 'limits.memory': '1Gi' };
    expect((await through(withQuota(hard), concurrentEvictions, context, two)).verdict).toBe('passed');
  });

  test.for([
    ['our own pods', concurrentEvictions, { pods: 2 }],
    ["a controller's pods", kubeletPodCleanup, { pods: 2, nodes: 1 }],
  ])('a full quota that stops %s is inconclusive, and named', async ([, scenario, params], context) => {
    const result = await through(withQuota({ pods: '0' }), scenario, context, { params });
    expect(result).toMatchObject({ verdict: 'inconclusive', reason: expect.stringContaining('exceeded quota') });
  });

  test('a second budget from a policy engine is inconclusive, with the remedy', async (context) => {
    const addsBudget = async (exchange) => {
      if (creates(exchange, 'poddisruptionbudgets'))
        await exchange.forward({ body: { ...exchange.body, metadata: { name: 'theirs' } } });
    };
    const result = await through(addsBudget, concurrentEvictions, context, two);
    expect(result).toMatchObject({
      verdict: 'inconclusive',
      remedy: expect.stringContaining('adds disruption budgets'),
    });
  });

  test.for([
    [
      'outlasts the deadline',
      concurrentEvictions,
      { pods: 2, deadline: '1s' },
      'the container mesh was injected into the test pod',
    ],
    ['keeps a pod from finishing', terminalPodEviction, { startup: '8s' }, '0 of 1 pod were Succeeded'],
  ])('an injected sidecar that %s is inconclusive', async ([, scenario, params, reason], context) => {
    const injects = (exchange) => {
      if (!creates(exchange, 'pods')) return undefined;
      const { containers } = exchange.body.spec;
      const command = ['sh', '-c', "trap 'sleep 15; exit' TERM; sleep 3600 & wait"];
      containers.push({ ...containers[0], name: 'mesh', command });
      return exchange.forward({ body: exchange.body });
    };
    expect(await through(injects, scenario, context, { params })).toMatchObject({
      verdict: 'inconclusive',
      reason: expect.stringContaining(reason),
    });
  });

  test('an image that cannot be pulled is inconclusive, with the remedy', async (context) => {
    const options = { cluster: { image: 'lab.invalid/absent:1' }, params: { pods: 2 } };
    expect(await through(healthy, concurrentEvictions, context, options)).toMatchObject({
      verdict: 'inconclusive',
      reason: expect.stringMatching(/ErrImagePull|ImagePullBackOff/),
      remedy: expect.stringContaining('--image'),
    });
  });

  test('lists that come one item to a page are read to their end', async (context) => {
    let continued = 0;
    const tinyPages = ({ path, query, isWatch, forward }) => {
      if (isWatch || !query.has('limit')) return undefined;
      continued += Number(query.has('continue'));
      query.set('limit', '1');
      return forward({ path: `${path}?${query}` });
    };
    const result = await through(tinyPages, kubeletPodCleanup, context, two);
    expect([result.verdict, result.invariants[0].message.slice(0, 11), continued > 0]).toEqual([
      'passed',
      '6 pods gone',
      true,
    ]);
  });
});

describe("a cluster's nodes", () => {
  const nodesUsed = ({ invariants }) => Object.keys(invariants[0].measured);

  test('Windows, NotReady, cordoned, tainted and full nodes are left out and named, and nobody is preempted', async (context) => {
    const node = (name, os) => ({
      apiVersion: 'v1',
      kind: 'Node',
      metadata: { name, labels: { 'kubernetes.io/os': os } },
    });
    const cpu = await kubectl(lab(), 'get', 'node', 'node-1', '-o', 'jsonpath={.status.allocatable.cpu}');
    const container = {
      name: 'main',
      image: lab().image,
      command: ['sleep', '3600'],
      resources: { requests: { cpu } },
    };
    const spec = {
      nodeName: 'node-1',
      priorityClassName: 'spare',
      terminationGracePeriodSeconds: 0,
      containers: [container],
    };
    await apply(lab(), {
      apiVersion: 'scheduling.k8s.io/v1',
      kind: 'PriorityClass',
      metadata: { name: 'spare' },
      value: -10,
    });
    await apply(lab(), node('windows', 'windows'), node('down', 'linux'), {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name: 'filler' },
      spec,
    });
    await kubectl(lab(), 'cordon', 'node-2');
    await kubectl(lab(), 'taint', 'node', 'node-3', 'dedicated=batch:NoSchedule');
    const leftOut = 'down (not Ready), node-1 (no room for 2 pods), node-2 (cordoned)';

    const nowhere = await through(healthy, kubeletPodCleanup, context, two);
    expect(nowhere).toMatchObject({
      verdict: 'inconclusive',
      reason: `no room for 2 test pods; left out: ${leftOut}, node-3 (tainted dedicated), windows (a Windows node)`,
    });
    const cluster = { pods: { tolerations: [{ key: 'dedicated', value: 'batch' }] } };
    const tolerant = await through(healthy, kubeletPodCleanup, context, { ...two, cluster });
    expect([tolerant.verdict, nodesUsed(tolerant)]).toEqual(['passed', ['node-3']]);
    expect(tolerant.notes).toContain(`Nodes left out: ${leftOut}, windows (a Windows node)`);
    expect(await kubectl(lab(), 'delete', 'pod', 'filler')).toContain('deleted');
  });

  test('scenarios that do not fit side by side take turns', async () => {
    const cpu = await kubectl(lab(), 'get', 'node', 'node-1', '-o', 'jsonpath={.status.allocatable.cpu}');
    const resources = { requests: { cpu: `${Math.round(parseQuantity(cpu) * 1000) - 15}m` } };
    const containers = [{ name: 'main', image: lab().image, command: ['sleep', '3600'], resources }];
    const spec = { nodeName: 'node-1', priorityClassName: 'spare', terminationGracePeriodSeconds: 0, containers };
    await apply(lab(), { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'filler' }, spec });

    const { dependencies, events, close } = dependenciesFor([concurrentEvictions, terminalPodEviction], { on: lab() });
    const { result } = await runLocally(dependencies, { params: { 'concurrent-evictions': { pods: 2 } } }).finally(
      close,
    );
    expect(result.results.map(({ verdict }) => verdict)).toEqual(['passed', 'passed']);
    expect(events).toContainEqual(expect.objectContaining({ message: expect.stringContaining('room is short') }));
    expect(await kubectl(lab(), 'delete', 'pod', 'filler')).toContain('deleted');
  });

  test('a node that an autoscaler takes during the run is inconclusive', async (context) => {
    let taken;
    const takesNode = async ({ method, path }) => {
      if (method !== 'DELETE' || !path.includes('/replicationcontrollers/')) return;
      taken ??= lab().removeNode('node-1');
      await taken;
    };
    const { kubeconfig } = await faultProxy(lab().kubeconfig, takesNode, context.onTestFinished);
    // Its pods stay until the pod garbage collector takes them, a minute later, so clean-up is not waited for.
    const options = { params: { pods: 2, nodes: 1, deadline: '2s' }, config: { cleanupTimeout: '0s' } };
    const { result } = await runTrial(kubeletPodCleanup, { on: { image: lab().image, kubeconfig }, ...options });
    expect(result).toMatchObject({
      verdict: 'inconclusive',
      reason: expect.stringContaining('node node-1 was removed during the run'),
    });
  });
});
