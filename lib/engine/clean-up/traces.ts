import { formatDuration } from '../../base/duration.ts';
import type { Cluster } from '../../kubernetes/client/client.ts';
import { LEASES, type Lease, NAMESPACES, type Namespace, NODES, type Node } from '../../kubernetes/objects/kinds.ts';
import {
  CORDONED_BY,
  DISRUPTIVE_LABEL,
  EXECUTION_ANNOTATION,
  MANAGED_BY,
  NAMESPACE_PREFIX,
  RETAINED_LABEL,
  SCENARIO_LABEL,
  SYSTEM_NAMESPACE,
  selectorOf,
  TRIAL_ANNOTATION,
  UNRECOVERED_ANNOTATION,
} from '../../kubernetes/objects/ownership.ts';
import { type Target, targetOf } from '../../kubernetes/objects/target.ts';
import type { HookRecord } from '../coordination/hook-records.ts';
import { HEARTBEAT, hasExpired, LEASE_SECONDS, type LockState, readLock } from '../coordination/leases.ts';
import { namespaceOf, type TrialId, trialIdSchema } from '../trial/trial.ts';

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
  /** Its hooks that are on record on the disruption lock. */
  hooks: HookRecord[];
  /** It ended without seeing a machine or a displaced workload come back. */
  isUnrecovered: boolean;
}

function trialIn({ metadata }: Namespace): TrialId | undefined {
  try {
    const id = trialIdSchema.parse(JSON.parse(metadata.annotations?.[TRIAL_ANNOTATION] ?? ''));
    return namespaceOf(id) === metadata.name ? id : undefined;
  } catch {
    return undefined;
  }
}

const heartbeatOf = (cluster: Cluster, namespace: string): Promise<Lease | undefined> =>
  cluster.get(LEASES, { namespace, name: HEARTBEAT });

interface RunObjects {
  name: string;
  namespace: Namespace | undefined;
  heartbeat: Lease | undefined;
  lock: LockState;
}

function isAlive(cluster: Cluster, { name, namespace, heartbeat, lock }: RunObjects): boolean {
  const holdsLock = lock.holder === name && !lock.expired;
  // A run takes the lock before it makes its namespace.
  if (!namespace) return holdsLock;
  if (heartbeat && !hasExpired(cluster, heartbeat)) return true;
  const { labels, creationTimestamp, deletionTimestamp } = namespace.metadata;
  // It releases the lock last of all.
  if (deletionTimestamp && labels?.[DISRUPTIVE_LABEL] && !holdsLock) return false;
  // A namespace has no heartbeat just after it is made, and none while its run waits for it to be deleted.
  const lastSign = deletionTimestamp ?? (heartbeat ? undefined : creationTimestamp);
  return Date.parse(lastSign ?? '') + LEASE_SECONDS * 1000 > cluster.serverNow();
}

/** For a node that a run has cordoned: which run, whether it is alive, and what to do. As in "node-1 is ...". */
export async function explainCordon(cluster: Cluster, { metadata }: Node): Promise<string | undefined> {
  const name = metadata.annotations?.[CORDONED_BY];
  if (!name) return undefined;
  const [namespace, heartbeat, lock] = await Promise.all([
    cluster.get(NAMESPACES, { name }),
    heartbeatOf(cluster, name),
    readLock(cluster),
  ]);
  if (!isAlive(cluster, { name, namespace, heartbeat, lock })) {
    return `still cordoned by a dead Seatrial run, ${name}: run seatrial sweep`;
  }
  const silentMs = cluster.serverNow() - Date.parse(heartbeat?.spec?.renewTime ?? '');
  const lastSeen = Number.isNaN(silentMs) ? '' : `, last seen alive ${formatDuration(Math.max(silentMs, 0))} ago`;
  return `cordoned by the Seatrial run ${name}${lastSeen}: if it is dead, run seatrial sweep --force`;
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
  const [cordons, lock] = await Promise.all([cordonsByRun(cluster), readLock(cluster)]);
  const { items } = await cluster.list(NAMESPACES, { labelSelector: selectorOf(MANAGED_BY) });
  const ours = items.filter(({ metadata: { name } }) => name.startsWith(NAMESPACE_PREFIX) && name !== SYSTEM_NAMESPACE);
  const names = new Set([
    ...ours.map(({ metadata }) => metadata.name),
    ...cordons.keys(),
    ...(lock.holder ? [lock.holder] : []),
    ...lock.hooks.map(({ by }) => by),
  ]);

  const traces = [...names].sort().map(async (name): Promise<Trace> => {
    const namespace = ours.find(({ metadata }) => metadata.name === name);
    const heartbeat = namespace && (await heartbeatOf(cluster, name));
    return {
      namespace: name,
      trial: namespace && trialIn(namespace),
      execution: namespace?.metadata.annotations?.[EXECUTION_ANNOTATION],
      alive: isAlive(cluster, { name, namespace, heartbeat, lock }),
      keptBy: namespace?.metadata.labels?.[RETAINED_LABEL] && namespace.metadata.labels[SCENARIO_LABEL],
      cordons: cordons.get(name) ?? [],
      hooks: lock.hooks.filter(({ by }) => by === name),
      isUnrecovered: heartbeat?.metadata.annotations?.[UNRECOVERED_ANNOTATION] !== undefined,
    };
  });
  return Promise.all(traces);
}
