import { pod } from './timelines.ts';

/** A Deployment, StatefulSet or DaemonSet as it is recorded, with every pod up to date and ready. */
export function controller(kind, { name = 'app', generation = 1, replicas = 1, digest = 'same', ...more } = {}) {
  const { uid = `uid-${kind}-${name}`, observed = generation, ready = replicas } = more as never;
  const counts =
    kind === 'DaemonSet'
      ? { desiredNumberScheduled: replicas, updatedNumberScheduled: replicas }
      : { replicas, updatedReplicas: replicas, readyReplicas: ready };
  return {
    kind,
    metadata: { name, namespace: 'ns', uid, generation },
    spec: { replicas, templateDigest: digest },
    status: { observedGeneration: observed, ...counts, ...(kind === 'StatefulSet' && { updateRevision: 'a' }) },
  };
}

export function podOf(kind, revision, { owner = 'app', uid = `${owner}-${revision}`, image = 'v1', ...more } = {}) {
  const viaReplicaSet = kind === 'Deployment';
  const labels = { ...more.labels, [viaReplicaSet ? 'pod-template-hash' : 'controller-revision-hash']: revision };
  const { metadata, spec, ...rest } = pod(kind === 'StatefulSet' ? `${owner}-0` : uid, { ...more, labels });
  const reference = viaReplicaSet ? { kind: 'ReplicaSet', name: `${owner}-${revision}` } : { kind, name: owner };
  return {
    ...rest,
    metadata: { ...metadata, uid, ownerReferences: [{ ...reference, controller: true }] },
    spec: { ...spec, containers: [{ name: 'main', image }] },
  };
}
