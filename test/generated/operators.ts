import { countOf, hasEnded, isReady, isTerminating, ordinalOf, ownedBy, podFrom, versionOf } from './objects.ts';

// Two controllers that Kubernetes does not ship, for the simulation and the lab alike. They name what they create by
// rule, so acting twice on a cache that lags does no harm.

/** Numbered pods, replaced one at a time, as database operators do. */
function database(cluster, owner) {
  const { replicas, template } = owner.spec;
  const pods = cluster.list('Pod', owner.metadata.name);
  for (let ordinal = 0; ordinal < replicas; ordinal++) {
    if (pods.some((pod) => ordinalOf(pod) === ordinal)) continue;
    cluster.create(podFrom(owner, `${owner.metadata.name}-${ordinal}`));
  }
  const unwanted = pods.filter((pod) => !isTerminating(pod) && (ordinalOf(pod) >= replicas || hasEnded(pod)));
  for (const pod of unwanted) cluster.remove(pod);
  if (unwanted.length > 0 || countOf(pods, isReady) < replicas) return;
  const old = pods.find((pod) => !isTerminating(pod) && versionOf(pod) !== versionOf(template));
  if (old) cluster.remove(old);
}

/** Blue-green: the old ReplicaSet is scaled down once the new one is ready, or at once on a forced promotion. */
function rollout(cluster, owner) {
  const { name, namespace } = owner.metadata;
  const { replicas, template, selector, isAbrupt } = owner.spec;
  const sets = cluster.list('ReplicaSet', name);
  const current = sets.find((set) => versionOf(set.spec.template) === versionOf(template));
  if (!current) {
    const hash = { 'rollouts-pod-template-hash': `6c${versionOf(template)}d9f7b` };
    const labels = { ...template.metadata.labels, ...hash };
    cluster.create({
      apiVersion: 'apps/v1',
      kind: 'ReplicaSet',
      metadata: { name: `${name}-${Object.values(hash)}`, namespace, labels, ownerReferences: ownedBy(owner) },
      spec: {
        replicas,
        selector: { matchLabels: { ...selector.matchLabels, ...hash } },
        template: { ...template, metadata: { ...template.metadata, labels } },
      },
    });
  } else if (current.spec.replicas !== replicas) cluster.patch(current, { spec: { replicas } });
  else if (isAbrupt || (current.status.readyReplicas ?? 0) >= replicas) {
    for (const set of sets) if (set !== current && set.spec.replicas > 0) cluster.patch(set, { spec: { replicas: 0 } });
  }
}

export const OPERATORS = { Database: database, Rollout: rollout };
