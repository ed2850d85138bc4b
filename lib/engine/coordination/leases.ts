import { MINUTE } from '../../base/duration.ts';
import { wasRefused } from '../../kubernetes/client/answers.ts';
import type { Cluster } from '../../kubernetes/client/client.ts';
import { LEASES, type Lease, NAMESPACES } from '../../kubernetes/objects/kinds.ts';
import {
  MANAGED_BY,
  POD_SECURITY_LABEL,
  SYSTEM_NAMESPACE,
  UNRECOVERED_ANNOTATION,
} from '../../kubernetes/objects/ownership.ts';
import { annotationOf, type HookRecord, hookRecordsOn } from './hook-records.ts';

/** In each run's namespace. While it is renewed, the run is alive. */
export const HEARTBEAT = 'seatrial-run';
export const RENEW_EVERY_MS = MINUTE;
export const LEASE_SECONDS = 600;
const LOCK = { namespace: SYSTEM_NAMESPACE, name: 'seatrial-disruption' };

/** Times are the API server's, so that a laptop whose clock is off neither loses its lease nor steals one. */
export function renewedSpec(cluster: Cluster, holder: string, seconds = LEASE_SECONDS): NonNullable<Lease['spec']> {
  const renewTime = new Date(cluster.serverNow()).toISOString().replace('Z', '000Z');
  return { holderIdentity: holder, leaseDurationSeconds: seconds, renewTime };
}

export function hasExpired(cluster: Cluster, { spec }: Lease): boolean {
  const endsAt = Date.parse(spec?.renewTime ?? '') + (spec?.leaseDurationSeconds ?? 0) * 1000;
  return !(endsAt > cluster.serverNow());
}

export async function renewHeartbeat(cluster: Cluster, namespace: string, seconds?: number): Promise<void> {
  await cluster.patch(LEASES, { namespace, name: HEARTBEAT }, { spec: renewedSpec(cluster, namespace, seconds) });
}

/** For a run whose namespace outlasts it. Only a later sweep that sees the recovery removes an unrecovered one. */
export async function endHeartbeat(
  cluster: Cluster,
  namespace: string,
  { isUnrecovered }: { isUnrecovered: boolean },
): Promise<void> {
  const metadata = { annotations: { [UNRECOVERED_ANNOTATION]: isUnrecovered ? 'true' : null } };
  await cluster.patch(LEASES, { namespace, name: HEARTBEAT }, { metadata, spec: { renewTime: null } });
}

/** Writes only if nobody else has since `seen` was read. */
async function updateLock(cluster: Cluster, seen: Lease, spec: object, annotations?: object): Promise<boolean> {
  try {
    const metadata = { resourceVersion: seen.metadata.resourceVersion, annotations };
    await cluster.patch(LEASES, LOCK, { metadata, spec });
    return true;
  } catch (error) {
    if (wasRefused(error, 409)) return false;
    throw error;
  }
}

export async function ensureSystemNamespace(cluster: Cluster): Promise<void> {
  if (await cluster.get(NAMESPACES, { name: SYSTEM_NAMESPACE })) return;
  const labels = { ...MANAGED_BY, [POD_SECURITY_LABEL]: 'restricted' };
  await cluster.create(NAMESPACES, { metadata: { name: SYSTEM_NAMESPACE, labels } });
}

async function createLock(cluster: Cluster): Promise<Lease> {
  await ensureSystemNamespace(cluster);
  return cluster.create(LEASES, { metadata: { ...LOCK, labels: MANAGED_BY }, spec: {} });
}

/**
 * Takes or renews the cluster's disruption lock. Returns its holder, who is someone else if it is taken. A run keeps it
 * after the Lease has expired for as long as a hook of that run is on record.
 */
export async function claimLock(cluster: Cluster, holder: string): Promise<string> {
  for (;;) {
    const lock = (await cluster.get(LEASES, LOCK)) ?? (await createLock(cluster));
    const current = lock.spec?.holderIdentity;
    if (current !== holder) {
      if (current && !hasExpired(cluster, lock)) return current;
      const hook = hookRecordsOn(lock).find(({ by }) => by !== holder);
      if (hook) return hook.by;
    }
    if (await updateLock(cluster, lock, renewedSpec(cluster, holder))) return holder;
  }
}

export interface LockState {
  holder: string | undefined;
  /** Whether the holder has stopped renewing it. */
  expired: boolean;
  hooks: HookRecord[];
}

export async function readLock(cluster: Cluster): Promise<LockState> {
  const lock = await cluster.get(LEASES, LOCK);
  const holder = lock?.spec?.holderIdentity || undefined;
  return { holder, expired: !lock || hasExpired(cluster, lock), hooks: hookRecordsOn(lock) };
}

/** Expires the Lease. It stays the holder while a hook of its own is on record. Leaves another's lock alone. */
export async function releaseLock(cluster: Cluster, holder: string): Promise<void> {
  for (;;) {
    const lock = await cluster.get(LEASES, LOCK);
    if (lock?.spec?.holderIdentity !== holder) return;
    const hasHook = hookRecordsOn(lock).some(({ by }) => by === holder);
    if (await updateLock(cluster, lock, { holderIdentity: hasHook ? holder : null, renewTime: null })) return;
  }
}

/** With `asHolder`, it writes nothing and is false unless the hook's run has the lock and has not released it. */
export async function recordHook(
  cluster: Cluster,
  record: HookRecord,
  { asHolder }: { asHolder: boolean },
): Promise<boolean> {
  for (;;) {
    const lock = (await cluster.get(LEASES, LOCK)) ?? (await createLock(cluster));
    if (asHolder && (lock.spec?.holderIdentity !== record.by || !lock.spec.renewTime)) return false;
    if (await updateLock(cluster, lock, {}, { [annotationOf(record)]: JSON.stringify(record) })) return true;
  }
}

/** Frees a lock that was kept for these hooks alone. A hook that has been started anew since stays on record. */
export async function forgetHooks(cluster: Cluster, ended: readonly HookRecord[]): Promise<void> {
  const hasEnded = (record: HookRecord): boolean =>
    ended.some((each) => annotationOf(each) === annotationOf(record) && each.startedAt === record.startedAt);
  while (ended.length > 0) {
    const lock = await cluster.get(LEASES, LOCK);
    const records = hookRecordsOn(lock);
    if (!lock || !records.some(hasEnded)) return;
    const annotations = Object.fromEntries(records.filter(hasEnded).map((record) => [annotationOf(record), null]));
    const isFree = !lock.spec?.renewTime && records.every(hasEnded);
    if (await updateLock(cluster, lock, isFree ? { holderIdentity: null } : {}, annotations)) return;
  }
}
