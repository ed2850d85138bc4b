import { appOf, countOf, isReady } from './objects.ts';
import { desiredHealthy } from './requirements.ts';

export function selects({ metadata, spec }, pod) {
  const { matchLabels } = spec.selector;
  for (const key in matchLabels) if (pod.metadata.labels[key] !== matchLabels[key]) return false;
  return pod.metadata.namespace === metadata.namespace;
}

/** The scale of the controllers that have pods now, so it falls to 0 when every pod is gone. */
function expectedScale(cluster, pods) {
  const ownerOf = (object) => {
    const [{ kind, uid }] = object.metadata.ownerReferences;
    return cluster.list(kind, appOf(object)).find(({ metadata }) => metadata.uid === uid);
  };
  const owners = new Set();
  for (const pod of pods) {
    const owner = ownerOf(pod);
    owners.add(owner?.metadata.ownerReferences?.[0].kind === 'Deployment' ? ownerOf(owner) : owner);
  }
  return [...owners].reduce((total, owner) => total + (owner?.spec.replicas ?? 0), 0);
}

/** One pass of the disruption controller. */
export function syncBudget(cluster, budget) {
  const pods = cluster.all('Pod').filter((pod) => selects(budget, pod));
  const expectedPods = typeof budget.spec.minAvailable === 'number' ? pods.length : expectedScale(cluster, pods);
  const desired = desiredHealthy(budget.spec, expectedPods);
  const currentHealthy = countOf(pods, isReady);
  cluster.setStatus(budget, {
    observedGeneration: budget.metadata.generation,
    expectedPods,
    desiredHealthy: desired,
    currentHealthy,
    disruptionsAllowed: expectedPods > 0 ? Math.max(0, currentHealthy - desired) : 0,
  });
}
