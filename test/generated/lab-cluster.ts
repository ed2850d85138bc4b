import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { API_VERSIONS, HEALTHY, poolOf } from './manifests.ts';
import { appOf, isTerminating, objectCache } from './objects.ts';
import { OPERATORS } from './operators.ts';

export const LAB_NODES = ['node-1', 'node-2', 'node-3'];
const WATCHED = ['Pod', 'Namespace', 'ReplicaSet', ...Object.keys(OPERATORS)];

async function defineKind(api, kind) {
  const [group, name] = API_VERSIONS[kind].split('/');
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const definition = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name, served: true, storage: true, schema }],
    },
  };
  await api.create(definition);
  while (!(await api.listFromCache(kind))) await sleep(200);
}

/** Prepares a lab for stories, and returns a way to get for each what `simulated-cluster.ts` gives in simulation. */
export async function labClusters(lab, api) {
  const caches = new Map();
  await Promise.all(Object.keys(OPERATORS).map((kind) => defineKind(api, kind)));
  function dispatch(type, object) {
    const namespace = object.metadata.namespace ?? object.metadata.name;
    for (const [prefix, cache] of caches) if (`${namespace}-`.startsWith(`${prefix}-`)) cache.apply(type, object);
  }
  // If one breaks there is no truth to go by, and the unhandled rejection ends the script.
  for (const kind of WATCHED) void api.watch(kind, await api.revision(), dispatch);

  const setPool = (workload, size) =>
    Promise.all(
      LAB_NODES.map((name, index) => {
        const labels = { [poolOf(workload)]: index < size ? 'true' : null };
        return api.patch({ kind: 'Node', metadata: { name } }, { metadata: { labels } });
      }),
    );
  const setHealthy = (pod, isHealthy) => api.setCondition(pod, { type: HEALTHY, status: isHealthy ? 'True' : 'False' });

  return function clusterFor(story, network, fail) {
    const cache = objectCache();
    caches.set(story.prefix, cache);
    let isClosed = false;
    /** Operators and the application do not wait for their requests. */
    const reported =
      (request) =>
      (...args) =>
        request(...args).catch(fail);

    const cluster = {
      ...cache,
      fail,
      now: Date.now,
      /** How far this watch's times may be from the guard's. */
      blurMs: 1000,
      after: (ms, run) => void setTimeout(() => isClosed || run(), ms).unref(),
      create: reported(async (manifest) => {
        const { kind, metadata } = manifest;
        await api.create(manifest);
        if (kind !== 'Namespace') return;
        // Pods are refused until it is there.
        const account = { kind: 'ServiceAccount', metadata: { name: 'default', namespace: metadata.name } };
        while (!(await api.get(account))) await sleep(100);
      }),
      patch: reported(api.patch),
      remove: reported(api.remove),
      evict: api.evict,
      setHealthy: reported(setHealthy),
      async crash(pod, isForGood) {
        const { name, namespace } = pod.metadata;
        const script = `${isForGood ? 'touch /state/broken; ' : ''}kill -USR1 1`;
        const args = ['--kubeconfig', lab.kubeconfig, '-n', namespace, 'exec', name, '--', 'sh', '-c', script];
        // The container takes the shell with it.
        await promisify(execFile)(lab.kubectl, args).catch((error) => {
          if (error.code !== 137) throw error;
        });
        await setHealthy(pod, false);
      },
      setNodes: setPool,
      /** On the lab a replacement is only ever unready, which the application sees to. */
      obstruct: () => undefined,
      interrupt: (how) => network[how](),
      async close() {
        isClosed = true;
        caches.delete(story.prefix);
        await Promise.all(cache.all('Namespace').map((namespace) => api.remove(namespace)));
        await Promise.all(story.workloads.filter(({ kind }) => kind === 'DaemonSet').map((each) => setPool(each, 0)));
      },
    };

    cache.onChange((_, object) => {
      for (const [kind, reconcile] of Object.entries(OPERATORS)) {
        for (const owner of cache.list(kind, appOf(object))) if (!isTerminating(owner)) reconcile(cluster, owner);
      }
    });
    return cluster;
  };
}
