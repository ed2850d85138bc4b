import type { Clock } from '../base/clock.ts';
import { SECOND } from '../base/duration.ts';
import type { Cluster } from '../kubernetes/client/client.ts';
import type { Resource } from '../kubernetes/objects/kinds.ts';

// A change's arrival says only that it has happened: a stalled connection or a suspended process holds changes back.
// The store's revision says more. A change above it happened after we asked; any other, before the answer.

/** Versions of one resource order as integers (KEP-5504). */
export const revision = (version: string): bigint => BigInt(version);

/** A name that nothing has: the cheapest way to ask for the store's current revision. */
const NOTHING = 'metadata.name=seatrial-revision-probe';
const EVERY_MS = SECOND;

export interface RevisionProbe {
  resourceVersion: string;
  askedAt: number;
  answeredAt: number;
}

export type Lister = Pick<Cluster, 'list'>;

/** Within a namespace a name is looked up; across them, an older server reads every object. */
export async function probeRevision(
  cluster: Lister,
  resource: Resource,
  namespace: string | undefined,
  clock: Clock,
): Promise<RevisionProbe> {
  const askedAt = clock.now();
  const { resourceVersion } = await cluster.list(resource, { namespace, fieldSelector: NOTHING });
  return { resourceVersion, askedAt, answeredAt: clock.now() };
}

/** Probes once a second until `stop` aborts. A probe that fails only leaves the bounds wider. */
export async function keepProbing(probe: () => Promise<unknown>, clock: Clock, stop: AbortSignal): Promise<void> {
  while (!stop.aborted) {
    await Promise.all([probe().catch(() => undefined), clock.sleep(EVERY_MS, stop)]);
  }
}
