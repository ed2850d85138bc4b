// Every object of a workload has its name as the label `app`, by which a story finds them.

export const appOf = ({ metadata }) => metadata.labels?.app;
export const isTerminating = ({ metadata }) => metadata.deletionTimestamp !== undefined;
export const hasEnded = ({ status }) => status.phase === 'Succeeded' || status.phase === 'Failed';
export const isActive = (pod) => !isTerminating(pod) && !hasEnded(pod);
export const conditionOf = ({ status }, type) => status.conditions?.find((each) => each.type === type);
export const hasReadyCondition = (pod) => conditionOf(pod, 'Ready')?.status === 'True';
/** As endpoints and the disruption controller count: a terminating pod is not ready, whatever its condition. */
export const isReady = (pod) => isActive(pod) && hasReadyCondition(pod);
export const restartsOf = ({ status }) => status.containerStatuses?.[0].restartCount ?? 0;
export const ordinalOf = ({ metadata }) => Number(metadata.name.slice(metadata.name.lastIndexOf('-') + 1));
export const versionOf = ({ metadata }) => metadata.annotations?.['example.com/version'];
export const isOwnedBy = (object, owner) => object.metadata.ownerReferences?.[0].uid === owner.metadata.uid;

export function countOf(items, isCounted) {
  let count = 0;
  for (const item of items) if (isCounted(item)) count++;
  return count;
}

export function ownedBy({ apiVersion, kind, metadata: { name, uid } }) {
  return [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }];
}

export function podFrom(owner, name, { metadata, spec } = owner.spec.template, labels = undefined) {
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name,
      namespace: owner.metadata.namespace,
      labels: labels ? { ...metadata.labels, ...labels } : metadata.labels,
      annotations: metadata.annotations,
      ownerReferences: ownedBy(owner),
    },
    spec,
  };
}

const NONE = [];

/** The present state of a story's objects. Neither an object nor a list that it gave out ever changes. */
export function objectCache() {
  const byKind = new Map();
  const listeners = [];
  const list = (kind, app) => byKind.get(kind)?.get(app) ?? NONE;
  return {
    list,
    all: (kind) => [].concat(...(byKind.get(kind)?.values() ?? NONE)),
    onChange: (listener) => void listeners.push(listener),
    apply(type, object) {
      const app = appOf(object);
      const objects = list(object.kind, app).slice();
      const index = objects.findIndex(({ metadata }) => metadata.uid === object.metadata.uid);
      const previous = objects[index];
      if (type !== 'deleted') objects[index < 0 ? objects.length : index] = object;
      else if (previous) objects.splice(index, 1);
      if (!byKind.has(object.kind)) byKind.set(object.kind, new Map());
      byKind.get(object.kind).set(app, objects);
      for (const listener of listeners) listener(type, object, previous);
    },
  };
}
