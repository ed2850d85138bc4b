import { apiServer } from './api-server.ts';
import { selects, syncBudget } from './budgets.ts';
import { CONTROLLERS } from './controllers.ts';
import { runPod, withCondition } from './kubelet.ts';
import { nodesOf } from './nodes.ts';
import { appOf, hasEnded, isOwnedBy, isReady, isTerminating } from './objects.ts';
import { OPERATORS } from './operators.ts';

const RECONCILERS = { ...CONTROLLERS, ...OPERATORS };
const NAMESPACED = [...Object.keys(RECONCILERS), 'PodDisruptionBudget', 'Service'];
const EPOCH = Date.UTC(2027, 0, 8, 4);
/** The pod garbage collector's wait before it believes that a node is gone. */
const QUARANTINE_MS = 40_000;

const losesNodes = ({ steps }) => steps.some(({ cause }) => cause?.startsWith('node'));

/** What a story can do to a cluster, in simulated time. `lab-cluster.ts` is the same on a real one. */
export function simulatedCluster(story, random) {
  const skewMs = random.chance(0.3) ? random.between(-300_000, 300_000) : 0;
  const api = apiServer(EPOCH + random.between(0, 999), skewMs);
  const nodes = nodesOf(api);
  const workloads = new Map(story.workloads.map((workload) => [workload.name, workload]));
  const [running, placed, memories, obstacles] = [new Map(), new Map(), new Map(), new Map()];
  const due = new Set();
  const closedNamespaces = new Set();
  const interruptions = [];
  let suffix = 40_000;

  /** As a work queue does, it runs once for any number of changes. */
  function enqueue(key, run) {
    if (due.has(key)) return;
    due.add(key);
    api.after(random.between(5, 50), () => {
      due.delete(key);
      run(key);
    });
  }

  function reconcile({ kind, name }) {
    for (const each of kind === 'Deployment' || kind === 'Rollout' ? ['ReplicaSet', kind] : [kind]) {
      for (const owner of RECONCILERS[each] ? api.list(each, name) : []) {
        if (isTerminating(owner)) continue;
        if (!memories.has(owner.metadata.uid)) memories.set(owner.metadata.uid, {});
        RECONCILERS[each](cluster, owner, memories.get(owner.metadata.uid));
      }
    }
  }

  function syncBudgets() {
    for (const budget of api.all('PodDisruptionBudget')) syncBudget(api, budget);
  }

  api.onChange((type, object) => {
    const { kind } = object;
    const workload = workloads.get(appOf(object));
    if (kind === 'Node') {
      for (const each of story.workloads) if (each.kind === 'DaemonSet') enqueue(each, reconcile);
    } else if (kind === 'PodDisruptionBudget') {
      if (type === 'added') enqueue('budgets', syncBudgets);
    } else if (workload) {
      enqueue(workload, reconcile);
      if (kind === 'Pod' && (workload.budget || workload.sharesBudgetOf)) enqueue('budgets', syncBudgets);
    }
  });

  function setCondition(pod, ...condition) {
    api.update(pod, (found) => ({ status: { ...found.status, conditions: withCondition(api, found, ...condition) } }));
  }

  function schedule(created) {
    const pod = api.current(created);
    if (!pod) return;
    const workload = workloads.get(appOf(pod));
    if (obstacles.get(workload.name) === 'unschedulable') {
      const why = '0/2 nodes are available: 2 Insufficient memory.';
      if (!pod.status.conditions) setCondition(pod, 'PodScheduled', 'False', 'Unschedulable', why);
      return;
    }
    const nodeName = placed.get(pod.metadata.uid) ?? nodes.pick(losesNodes(workload), random);
    const bound = api.update(pod, () => ({
      spec: { ...pod.spec, nodeName },
      status: { ...pod.status, conditions: withCondition(api, pod, 'PodScheduled', 'True') },
    }));
    running.set(pod.metadata.uid, runPod(api, bound, workload, random));
  }

  function markDeleted(object, graceSeconds, more = undefined) {
    const deletionTimestamp = api.timestamp(graceSeconds * 1000);
    api.update(object, ({ metadata }) => ({
      metadata: { ...metadata, deletionTimestamp, deletionGracePeriodSeconds: graceSeconds, ...more },
    }));
  }

  function removePod(pod) {
    const isImmediate = !pod.spec.nodeName || hasEnded(pod);
    markDeleted(pod, isImmediate ? 0 : pod.spec.terminationGracePeriodSeconds);
    if (isImmediate) api.erase(pod);
    else running.get(pod.metadata.uid).stop();
  }

  function eraseWhen(object, isEmpty) {
    if (isEmpty()) api.erase(object);
    else api.after(500, () => eraseWhen(object, isEmpty));
  }

  function removeNamespace(namespace) {
    const { name } = namespace.metadata;
    const inside = (kind) => api.all(kind).filter(({ metadata }) => metadata.namespace === name);
    closedNamespaces.add(name);
    markDeleted(namespace, 0);
    api.setStatus(namespace, { phase: 'Terminating' });
    api.after(5000, () => {
      for (const object of ['Pod', ...NAMESPACED].flatMap(inside)) remove(object);
      eraseWhen(namespace, () => inside('Pod').length === 0);
    });
  }

  function remove(target, propagation = 'Background') {
    const object = api.current(target);
    if (!object || isTerminating(object)) return;
    if (object.kind === 'Pod') return void removePod(object);
    if (object.kind === 'Namespace') return void removeNamespace(object);
    const dependents = () =>
      ['ReplicaSet', 'Pod'].flatMap((kind) => api.list(kind, appOf(object))).filter((each) => isOwnedBy(each, object));
    if (propagation === 'Foreground') markDeleted(object, 0, { finalizers: ['foregroundDeletion'] });
    else api.erase(object);
    api.after(random.between(10, 100), () => {
      for (const each of dependents()) remove(each, propagation);
      eraseWhen(object, () => dependents().length === 0);
    });
  }

  function collectOrphansOf(node) {
    for (const pod of api.all('Pod').filter(({ spec }) => spec.nodeName === node)) {
      const why = 'PodGC: node no longer exists';
      const conditions = withCondition(api, pod, 'DisruptionTarget', 'True', 'DeletionByPodGC', why);
      api.update(pod, () => ({ status: { ...pod.status, phase: 'Failed', conditions } }));
      markDeleted(pod, 0);
      api.erase(pod);
    }
  }

  const cluster = {
    ...api,
    skewMs,
    interruptions,
    /** The simulation's own times are exact. */
    blurMs: 0,
    nameAfter: (owner) => `${owner.metadata.name}-x${(suffix++).toString(36)}`,
    nodeOf: (pod) => pod.spec.nodeName ?? placed.get(pod.metadata.uid),
    create(manifest, node = undefined) {
      if (closedNamespaces.has(manifest.metadata.namespace)) return;
      if (manifest.kind === 'Pod' && obstacles.get(appOf(manifest)) === 'refused') return;
      const object = api.create(manifest);
      if (object.kind !== 'Pod') return;
      if (node) placed.set(object.metadata.uid, node);
      api.after(random.between(5, 30), () => schedule(object));
    },
    remove,
    evict(target) {
      const pod = api.current(target);
      if (!pod || isTerminating(pod)) return true;
      const budget = api.all('PodDisruptionBudget').find((each) => selects(each, pod));
      if (budget && isReady(pod)) {
        if (!budget.status.disruptionsAllowed) return false;
        api.setStatus(budget, { ...budget.status, disruptionsAllowed: budget.status.disruptionsAllowed - 1 });
      }
      setCondition(pod, 'DisruptionTarget', 'True', 'EvictionByEvictionAPI', 'Eviction API: evicting');
      remove(pod);
      return true;
    },
    setHealthy(pod, isHealthy) {
      if (!nodes.exists(pod.spec.nodeName)) return;
      if (isHealthy) nodes.setReady(pod.spec.nodeName, true);
      running.get(pod.metadata.uid).setHealthy(isHealthy);
    },
    crash: (pod, isForGood) => running.get(pod.metadata.uid).crash(isForGood),
    hurtNodeOf(pod, cause) {
      const { nodeName } = pod.spec;
      if (cause === 'node pressure') {
        setCondition(pod, 'DisruptionTarget', 'True', 'TerminationByKubelet', 'The node was low on resource: memory.');
        running.get(pod.metadata.uid).evictForPressure();
        return;
      }
      nodes.setReady(nodeName, false);
      running.get(pod.metadata.uid).cutOff();
      if (cause !== 'node removal') return;
      nodes.erase(nodeName);
      api.after(QUARANTINE_MS, () => collectOrphansOf(nodeName));
    },
    setNodes(workload, size, removesNodes) {
      const left = nodes.resizePool(workload, size, removesNodes);
      if (removesNodes) for (const node of left) api.after(QUARANTINE_MS, () => collectOrphansOf(node));
    },
    /** Until it is called with no obstacle, the workload's new pods are `unschedulable`, or `refused` by a webhook. */
    obstruct(app, obstacle) {
      const wasUnschedulable = obstacles.get(app) === 'unschedulable';
      obstacles.set(app, obstacle);
      if (obstacle) return;
      if (wasUnschedulable) for (const pod of api.list('Pod', app)) if (!pod.spec.nodeName) schedule(pod);
      enqueue(workloads.get(app), reconcile);
    },
    interrupt(how) {
      const from = api.now();
      return () => void interruptions.push({ how, from, to: api.now() });
    },
  };
  return cluster;
}
