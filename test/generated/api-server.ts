import { objectCache } from './objects.ts';

const isMap = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);

/** A JSON merge patch. What it does not touch is shared. */
function merged(target, patch) {
  const result = { ...target };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else if (value !== undefined) result[key] = isMap(value) ? merged(target?.[key], value) : value;
  }
  return result;
}

const WITHOUT_GENERATION = ['Pod', 'Node', 'Namespace', 'Service'];
const FIRST_STATUS = {
  Pod: { phase: 'Pending' },
  Namespace: { phase: 'Active' },
  ReplicaSet: { replicas: 0 },
  ReplicationController: { replicas: 0 },
  StatefulSet: { replicas: 0, availableReplicas: 0 },
  DaemonSet: { desiredNumberScheduled: 0, currentNumberScheduled: 0, numberMisscheduled: 0, numberReady: 0 },
  PodDisruptionBudget: { expectedPods: 0, desiredHealthy: 0, currentHealthy: 0, disruptionsAllowed: 0 },
};

/** A simulated clock, and the objects with the log of their changes. `skewMs` is how far the server's clock is ahead. */
export function apiServer(startMs: number, skewMs: number) {
  const cache = objectCache();
  const log = [];
  /** Soonest last. */
  const timers = [];
  let now = startMs;
  let revision = 1000;
  let stamp = { second: 0, text: '' };

  function timestamp(laterMs = 0) {
    const second = Math.floor((now + skewMs + laterMs) / 1000);
    if (second !== stamp.second) stamp = { second, text: `${new Date(second * 1000).toISOString().slice(0, 19)}Z` };
    return stamp.text;
  }

  function write(type, { apiVersion, kind, metadata, spec, status }) {
    const object = { apiVersion, kind, metadata: { ...metadata, resourceVersion: `${++revision}` }, spec, status };
    log.push({ at: now, type, object });
    cache.apply(type, object);
    return object;
  }

  /** By UID if it has one, so that a pod is not mistaken for a later one of its name. */
  function current({ kind, metadata: { uid, name, labels } }) {
    return cache.list(kind, labels?.app).find(({ metadata }) => (uid ? metadata.uid === uid : metadata.name === name));
  }

  /** Replaces the parts that `change` returns, if the object is still there. */
  function update(object, change) {
    const found = current(object);
    return found && write('modified', { ...found, ...change(found) });
  }

  return {
    ...cache,
    log,
    now: () => now,
    timestamp,
    current,
    update,
    after(ms, run) {
      const at = now + ms;
      let index = timers.length;
      while (index > 0 && timers[index - 1].at <= at) index--;
      timers.splice(index, 0, { at, run });
    },
    /** Returns false if nothing is left to happen, or the time is up, before the condition holds. */
    runUntil(holds, mostMs) {
      const end = now + mostMs;
      while (!holds()) {
        const timer = timers.pop();
        if (!timer || timer.at > end) return false;
        now = timer.at;
        timer.run();
      }
      return true;
    },
    create({ apiVersion, kind, metadata, spec, status = FIRST_STATUS[kind] ?? {} }) {
      const generation = WITHOUT_GENERATION.includes(kind) ? undefined : 1;
      const { name, namespace, labels, annotations, ownerReferences } = metadata;
      const [uid, creationTimestamp] = [`uid-${revision}`, timestamp()];
      // Every field is there from the first, which keeps copying an object fast.
      const complete = {
        name,
        namespace,
        uid,
        resourceVersion: '',
        generation,
        creationTimestamp,
        deletionTimestamp: undefined,
        deletionGracePeriodSeconds: undefined,
        labels,
        annotations,
        ownerReferences,
      };
      return write('added', { apiVersion, kind, metadata: complete, spec, status });
    },
    patch: (object, patch) =>
      update(object, (found) => {
        const next = merged(found, patch);
        // Of all kinds only a Deployment counts its annotations as part of its spec.
        const isNew = patch.spec || (found.kind === 'Deployment' && patch.metadata?.annotations);
        const { generation } = found.metadata;
        return isNew && generation ? { ...next, metadata: { ...next.metadata, generation: generation + 1 } } : next;
      }),
    /** Writes nothing if no field differs. */
    setStatus(object, status) {
      for (const key in status) if (status[key] !== object.status[key]) return update(object, () => ({ status }));
      return object;
    },
    erase(object) {
      const found = current(object);
      if (found) write('deleted', found);
    },
  };
}
