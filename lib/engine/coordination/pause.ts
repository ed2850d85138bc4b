import * as z from 'zod';
import { Unfit } from '../../base/errors.ts';
import type { Cluster } from '../../kubernetes/client/client.ts';
import { LEASES } from '../../kubernetes/objects/kinds.ts';
import { MANAGED_BY, SYSTEM_NAMESPACE } from '../../kubernetes/objects/ownership.ts';
import { targetOf } from '../../kubernetes/objects/target.ts';
import { DamagedDocument, readDocument, writeDocument } from '../../store/documents.ts';
import type { Store } from '../../store/store.ts';
import { ensureSystemNamespace } from './leases.ts';

const pauseSchema = z.object({ until: z.iso.datetime().optional(), reason: z.string().optional() });
export type Pause = z.infer<typeof pauseSchema>;

export class Paused extends Unfit {
  constructor(what: string, { until, reason }: Pause) {
    super(`${what} paused${until ? ` until ${until}` : ''}${reason ? ` (${reason})` : ''}; seatrial resume ends that`);
  }
}

const isOver = ({ until }: Pause, now: number): boolean => until !== undefined && Date.parse(until) <= now;

// The pause of all clusters is in the store, so that it needs no cluster access.
const PAUSE_KEY = 'pause.json';

export const pauseAll = (store: Store, pause: Pause): Promise<void> => writeDocument(store, PAUSE_KEY, pause);

/** False when there was no pause. */
export async function resumeAll(store: Store): Promise<boolean> {
  const wasPaused = (await store.get(PAUSE_KEY)) !== undefined;
  if (wasPaused) await store.delete(PAUSE_KEY);
  return wasPaused;
}

export async function checkAllPaused(store: Store, now: number): Promise<void> {
  const pause = await readDocument(store, PAUSE_KEY, pauseSchema).catch((error: unknown): Pause => {
    // Whatever it said, someone wanted a pause.
    if (error instanceof DamagedDocument) return { reason: error.message };
    throw error;
  });
  if (pause && !isOver(pause, now)) throw new Paused('all runs are', pause);
}

// The pause of one cluster is in it, so that it binds every laptop and deployment. It is a Lease only because runs may
// already read those.
const FLAG = { namespace: SYSTEM_NAMESPACE, name: 'seatrial-pause' };
const UNTIL = 'seatrial.dev/paused-until';
const REASON = 'seatrial.dev/pause-reason';

export async function pauseCluster(cluster: Cluster, { until, reason }: Pause): Promise<void> {
  await ensureSystemNamespace(cluster);
  await cluster.create(LEASES, { metadata: { ...FLAG, labels: MANAGED_BY }, spec: {} });
  await cluster.patch(LEASES, FLAG, {
    metadata: { annotations: { [UNTIL]: until ?? null, [REASON]: reason ?? null } },
  });
}

/** False when there was no pause. */
export async function resumeCluster(cluster: Cluster): Promise<boolean> {
  const flag = await cluster.get(LEASES, FLAG);
  if (flag) await cluster.delete(LEASES, targetOf(flag));
  return flag !== undefined;
}

export async function checkClusterPaused(cluster: Cluster): Promise<void> {
  const flag = await cluster.get(LEASES, FLAG);
  const pause = { until: flag?.metadata.annotations?.[UNTIL], reason: flag?.metadata.annotations?.[REASON] };
  if (flag && !isOver(pause, cluster.serverNow())) throw new Paused('runs on this cluster are', pause);
}
