import { MINUTE } from '../base/duration.ts';
import { wasRefused } from '../cluster/answers.ts';
import type { Cluster } from '../cluster/client.ts';
import { LEASES, type Lease, NAMESPACES } from '../objects/kinds.ts';
import { MANAGED_BY, POD_SECURITY_LABEL, SYSTEM_NAMESPACE } from '../objects/ownership.ts';

/** In each run's namespace. While it is renewed, the run is alive. */
export const HEARTBEAT = 'seatrial-run';
export const RENEW_EVERY_MS = MINUTE;
export const LEASE_SECONDS = 600;
const LOCK = { namespace: SYSTEM_NAMESPACE, name: 'seatrial-disruption' };

/** Times are the API server's, so that a laptop whose clock is off neither loses its lease nor steals one. */
export function freshTerm(cluster: Cluster, holder: string, seconds = LEASE_SECONDS): NonNullable<Lease['spec']> {
  const renewTime = new Date(cluster.serverNow()).toISOString().replace('Z', '000Z');
  return { holderIdentity: holder, leaseDurationSeconds: seconds, renewTime };
}

export function hasExpired(cluster: Cluster, { spec }: Lease): boolean {
  const endsAt = Date.parse(spec?.renewTime ?? '') + (spec?.leaseDurationSeconds ?? 0) * 1000;
  return !(endsAt > cluster.serverNow());
}

export async function renewHeartbeat(cluster: Cluster, namespace: string, seconds?: number): Promise<void> {
  await cluster.patch(LEASES, { namespace, name: HEARTBEAT }, { spec: freshTerm(cluster, namespace, seconds) });
}

/** Writes only if nobody else has since `seen` was read. */
async function swapTerm(cluster: Cluster, seen: Lease, spec: object): Promise<boolean> {
  try {
    await cluster.patch(LEASES, LOCK, { metadata: { resourceVersion: seen.metadata.resourceVersion }, spec });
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

/** Takes or renews the cluster's disruption lock. Returns its holder, who is someone else if it is taken. */
export async function claimLock(cluster: Cluster, holder: string): Promise<string> {
  for (;;) {
    const lock = (await cluster.get(LEASES, LOCK)) ?? (await createLock(cluster));
    const current = lock.spec?.holderIdentity;
    if (current && current !== holder && !hasExpired(cluster, lock)) return current;
    if (await swapTerm(cluster, lock, freshTerm(cluster, holder))) return holder;
  }
}

export async function lockHolder(cluster: Cluster): Promise<{ holder: string; expired: boolean } | undefined> {
  const lock = await cluster.get(LEASES, LOCK);
  const holder = lock?.spec?.holderIdentity;
  return holder ? { holder, expired: hasExpired(cluster, lock) } : undefined;
}

/** Leaves alone a lock that someone else holds. */
export async function releaseLock(cluster: Cluster, holder: string): Promise<void> {
  for (;;) {
    const lock = await cluster.get(LEASES, LOCK);
    if (lock?.spec?.holderIdentity !== holder) return;
    if (await swapTerm(cluster, lock, { holderIdentity: null, renewTime: null })) return;
  }
}
