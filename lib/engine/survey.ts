import type { Cluster } from '../cluster/client.ts';
import { LEASES, NAMESPACES, type Namespace, NODES } from '../objects/kinds.ts';
import {
  CORDONED_BY,
  EXECUTION_ANNOTATION,
  MANAGED_BY,
  NAMESPACE_PREFIX,
  RETAINED_LABEL,
  SCENARIO_LABEL,
  SYSTEM_NAMESPACE,
  selectorOf,
  TRIAL_ANNOTATION,
} from '../objects/ownership.ts';
import { type Target, targetOf } from '../objects/target.ts';
import { HEARTBEAT, hasExpired, LEASE_SECONDS, lockHolder } from './leases.ts';
import { namespaceOf, type TrialId, trialIdSchema } from './trial.ts';

/** All that one run has in a cluster, found from the cluster alone. */
export interface Trace {
  /** The run's namespace, which may itself be gone. */
  namespace: string;
  /** Absent when the namespace does not say, or says something that does not fit its name. */
  trial?: TrialId | undefined;
  execution?: string | undefined;
  alive: boolean;
  /** For a namespace that stays between runs, the scenario that keeps it. It is alive while they renew it. */
  keptBy?: string | undefined;
  cordons: Target[];
}

function trialIn({ metadata }: Namespace): TrialId | undefined {
  try {
    const id = trialIdSchema.parse(JSON.parse(metadata.annotations?.[TRIAL_ANNOTATION] ?? ''));
    return namespaceOf(id) === metadata.name ? id : undefined;
  } catch {
    return undefined;
  }
}

async function isAlive(cluster: Cluster, { metadata }: Namespace): Promise<boolean> {
  const heartbeat = await cluster.get(LEASES, { namespace: metadata.name, name: HEARTBEAT });
  if (heartbeat && !hasExpired(cluster, heartbeat)) return true;
  // A namespace has no heartbeat just after it is made, and none while its run waits for it to be deleted.
  const lastSign = metadata.deletionTimestamp ?? (heartbeat ? undefined : metadata.creationTimestamp);
  return Date.parse(lastSign ?? '') + LEASE_SECONDS * 1000 > cluster.serverNow();
}

async function cordonsByRun(cluster: Cluster): Promise<Map<string, Target[]>> {
  const cordons = new Map<string, Target[]>();
  for await (const { items } of cluster.pages(NODES, {}, 'metadata')) {
    for (const node of items) {
      const by = node.metadata.annotations?.[CORDONED_BY];
      if (by) cordons.set(by, [...(cordons.get(by) ?? []), targetOf(node)]);
    }
  }
  return cordons;
}

export async function findTraces(cluster: Cluster): Promise<Trace[]> {
  // In this order: a run that starts meanwhile must not show a cordon without the namespace that it made before it.
  const [cordons, lock] = await Promise.all([cordonsByRun(cluster), lockHolder(cluster)]);
  const { items } = await cluster.list(NAMESPACES, { labelSelector: selectorOf(MANAGED_BY) });
  const ours = items.filter(({ metadata: { name } }) => name.startsWith(NAMESPACE_PREFIX) && name !== SYSTEM_NAMESPACE);
  const names = new Set([
    ...ours.map(({ metadata }) => metadata.name),
    ...cordons.keys(),
    ...(lock ? [lock.holder] : []),
  ]);

  const traces = [...names].sort().map(async (name): Promise<Trace> => {
    const namespace = ours.find(({ metadata }) => metadata.name === name);
    const holdsLock = lock?.holder === name;
    return {
      namespace: name,
      trial: namespace && trialIn(namespace),
      execution: namespace?.metadata.annotations?.[EXECUTION_ANNOTATION],
      // A run takes the lock before it makes its namespace.
      alive: namespace ? await isAlive(cluster, namespace) : holdsLock && !lock.expired,
      keptBy: namespace?.metadata.labels?.[RETAINED_LABEL] && namespace.metadata.labels[SCENARIO_LABEL],
      cordons: cordons.get(name) ?? [],
    };
  });
  return Promise.all(traces);
}
