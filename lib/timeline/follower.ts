import * as z from 'zod';
import type { Clock } from '../base/clock.ts';
import { SECOND } from '../base/duration.ts';
import { wasRefused } from '../kubernetes/client/answers.ts';
import type { Cluster, Page } from '../kubernetes/client/client.ts';
import { backoff } from '../kubernetes/client/requests.ts';
import { CursorExpired, type WatchEvent } from '../kubernetes/client/watch-stream.ts';
import { isHeartbeat, isRenewal } from '../kubernetes/objects/heartbeats.ts';
import type { KubeObject } from '../kubernetes/objects/kinds.ts';
import { prune } from '../kubernetes/objects/prune.ts';
import { share } from '../kubernetes/objects/sharing.ts';
import { writtenAt } from '../kubernetes/objects/write-time.ts';
import { type Change, type Entry, kubeObjectSchema, type Moment } from './entries.ts';
import { MOST_PLAIN, pack, packedSchema, unpack } from './packing.ts';
import { probeRevision, type RevisionProbe, revision } from './revision-probes.ts';

/** All that the next invocation needs to go on where this one stopped. */
export const cursorSchema = z.object({
  id: z.string(),
  server: z.string(),
  resource: z.object({ kind: z.string(), group: z.string(), versions: z.array(z.string()), plural: z.string() }),
  scope: z.object({
    namespace: z.string().optional(),
    labelSelector: z.string().optional(),
    fieldSelector: z.string().optional(),
  }),
  resourceVersion: z.string(),
  /** The last time we knew the objects to be current. A replayed change happened after it. */
  heardAt: z.number(),
  renewalsOf: z.array(z.string()).optional(),
  isTimed: z.boolean().optional(),
  /** Of a timed watch, the latest that no change has overtaken. */
  probe: z.object({ resourceVersion: z.string(), askedAt: z.number(), answeredAt: z.number() }).optional(),
  /** One or the other. */
  objects: z.array(kubeObjectSchema).optional(),
  packed: packedSchema.optional(),
});
export type Cursor = z.infer<typeof cursorSchema>;

export type WatchSource = Pick<Cluster, 'list' | 'watch' | 'serverNow'>;

export interface FollowerOptions {
  source(): Promise<WatchSource>;
  clock: Clock;
  write(entry: Entry): void;
  /** Access was denied for longer than a restarting API server takes to load its roles. */
  fail(error: Error): void;
}

/** One watch, kept alive across cut connections and expired cursors. */
export interface Follower {
  objects(): KubeObject[];
  size(): number;
  cursor(): Cursor;
  recordRenewalsOf(names: string[] | undefined): void;
  /** Asks for the revision of its resource. */
  probe(): Promise<RevisionProbe>;
  /** For a timed watch: a probe by which to bound the changes that are yet to arrive. */
  note(probe: RevisionProbe): void;
  /** Lists, and waits until the watch has delivered all that the list shows. `then` runs before it delivers more. */
  sync(then?: () => void): Promise<void>;
  /** Nothing is written after this. */
  stop(): void;
}

const DENIAL_TIMEOUT_MS = 15_000;
/** A watch is given up when it has been silent for `giveUpMs`. One that is working off a backlog gets `mostMs`. */
const DRAIN = { checkMs: 10, reconnectMs: 1000, giveUpMs: 8000, mostMs: 60_000 };
/** The API server's timestamps and its Date header are both cut to the second. */
const SERVER_CLOCK_ERROR_MS = 1.5 * SECOND;
const LATE_MS = 2 * SERVER_CLOCK_ERROR_MS;

const revisionOf = (object: KubeObject): bigint => revision(object.metadata.resourceVersion);

export function follow(from: Cursor, { source, clock, write, fail }: FollowerOptions): Follower {
  const { id, server, resource, scope, isTimed } = from;
  let { resourceVersion, heardAt, renewalsOf, packed } = from;
  const objects = new Map((from.objects ?? unpack(packed ?? [])).map((object) => [object.metadata.uid, object]));
  /** Changes up to this revision happened before we heard of them. Undefined while we do not know it yet. */
  let replayedUpTo: bigint | undefined;
  /** So did those that a list has shown, however late they arrive. */
  let listedUpTo = 0n;
  /** Oldest first. */
  const probes = from.probe ? [from.probe] : [];
  /** By the API server's clock. */
  let lastWrittenAt = 0;
  /** Only then is that clock known. */
  let hasProbed = false;
  let connection = new AbortController();
  let stopped = false;

  function keep(change: Change['change'], object: KubeObject): void {
    if (change === 'deleted') objects.delete(object.metadata.uid);
    else objects.set(object.metadata.uid, object);
    packed = undefined;
  }

  function apply(change: Change['change'], object: KubeObject, notBefore: number, at = clock.now()): void {
    keep(change, object);
    write({ type: 'change', watch: id, server, change, object, notBefore, at });
  }

  async function probe(): Promise<RevisionProbe> {
    const [any] = objects.values();
    return probeRevision(await source(), resource, scope.namespace ?? any?.metadata.namespace, clock);
  }

  /** Takes all that has happened by now for replayed. Without an answer, every change keeps those wide bounds. */
  function findBacklog(): void {
    const { signal } = connection;
    replayedUpTo = undefined;
    probe().then(
      (found) => {
        if (!signal.aborted) replayedUpTo = revision(found.resourceVersion);
      },
      () => undefined,
    );
  }

  function boundsByProbes({ type, object }: WatchEvent, cluster: WatchSource): Moment {
    while (probes[0] && revision(probes[0].resourceVersion) < revisionOf(object)) {
      heardAt = Math.max(heardAt, probes[0].askedAt);
      probes.shift();
    }
    const at = Math.max(heardAt, probes[0]?.answeredAt ?? clock.now());
    // No probe was answered for a while. A timestamp from that time then dates the change, as a deletion's may not.
    const written = type === 'MODIFIED' && at - heardAt > LATE_MS ? writtenAt(object) : 0;
    const dated = written && hasProbed ? clock.now() - (cluster.serverNow() - written) : 0;
    if (dated - SERVER_CLOCK_ERROR_MS <= heardAt || dated > at + SERVER_CLOCK_ERROR_MS)
      return { notBefore: heardAt, at };
    return { notBefore: Math.min(at, dated - SERVER_CLOCK_ERROR_MS), at: Math.min(at, dated + SERVER_CLOCK_ERROR_MS) };
  }

  /** A live change is timed when it arrives, unless the API server's own timestamp shows that it was held up. */
  function boundsByArrival(object: KubeObject, cluster: WatchSource): Moment {
    const at = clock.now();
    const written = writtenAt(object);
    // Not every write leaves a timestamp, and an earlier write's says nothing of this one.
    if (written > lastWrittenAt && replayedUpTo !== undefined) {
      const age = cluster.serverNow() - written;
      const isLate = age > LATE_MS && at - age > from.heardAt - SECOND;
      if (isLate) heardAt = at - age - SERVER_CLOCK_ERROR_MS;
      if (isLate && revisionOf(object) > replayedUpTo) findBacklog();
    }
    lastWrittenAt = Math.max(lastWrittenAt, written);
    if ([replayedUpTo, listedUpTo].every((old) => old !== undefined && revisionOf(object) > old)) heardAt = at;
    return { notBefore: heardAt, at };
  }

  function receive(event: WatchEvent, cluster: WatchSource): void {
    const { type, object } = event;
    const { notBefore, at } = isTimed ? boundsByProbes(event, cluster) : boundsByArrival(object, cluster);
    resourceVersion = object.metadata.resourceVersion;
    if (type === 'BOOKMARK') return;
    const known = objects.get(object.metadata.uid);
    const state = share(known, prune(resource.kind, object));
    if (type === 'MODIFIED' && known) {
      if (isHeartbeat(known, state)) return;
      if (renewalsOf?.includes(state.metadata.name) === false && isRenewal(known, state)) {
        keep('modified', state);
        return;
      }
    }
    apply(type.toLowerCase() as Change['change'], state, notBefore, at);
  }

  function adopt(list: Page<KubeObject>, askedAt: number, reason: string): void {
    write({ type: 'gap', watch: id, server, reason, notBefore: heardAt, at: clock.now() });
    const listed = new Set(list.items.map((object) => object.metadata.uid));
    for (const [uid, object] of objects) if (!listed.has(uid)) apply('deleted', object, heardAt);
    for (const object of list.items) {
      const known = objects.get(object.metadata.uid);
      if (known?.metadata.resourceVersion !== object.metadata.resourceVersion) apply('listed', object, heardAt);
    }
    resourceVersion = list.resourceVersion;
    heardAt = askedAt;
    connection.abort();
  }

  function hasDelivered(list: Page<KubeObject>): boolean {
    const reached = revision(resourceVersion);
    if (reached >= revision(list.resourceVersion)) return true;
    if (list.items.some((object) => revisionOf(object) > reached)) return false;
    const listed = new Set(list.items.map((object) => object.metadata.uid));
    return [...objects.keys()].every((uid) => listed.has(uid));
  }

  async function connect(signal: AbortSignal): Promise<void> {
    const cluster = await source();
    if (!isTimed) findBacklog();
    // The first changes may be ones that an earlier invocation was never sent, and only the server's clock dates them.
    else if (!hasProbed) hasProbed = await probe().then(Boolean, () => hasProbed);
    try {
      for await (const event of cluster.watch(resource, scope, resourceVersion, signal)) {
        if (signal.aborted) return;
        receive(event, cluster);
      }
    } catch (error) {
      if (!(error instanceof CursorExpired)) throw error;
      const askedAt = clock.now();
      const list = await cluster.list(resource, scope, objects);
      if (!signal.aborted) adopt(list, askedAt, `the watch could not be resumed: ${error.message}`);
    }
  }

  async function keepFollowing(): Promise<void> {
    let failures = 0;
    let deniedSince: number | undefined;
    while (!stopped) {
      connection = new AbortController();
      const before = resourceVersion;
      const error = await connect(connection.signal).catch((cause: unknown) => cause);
      if (wasRefused(error, 401, 403)) {
        deniedSince ??= clock.now();
        if (clock.now() - deniedSince > DENIAL_TIMEOUT_MS) fail(error);
      } else deniedSince = undefined;
      failures = resourceVersion === before ? failures + 1 : 0;
      if (failures > 0) await clock.sleep(backoff(failures - 1), connection.signal);
      connection.abort();
    }
  }

  void keepFollowing();

  return {
    objects: () => [...objects.values()],
    size: () => objects.size,
    cursor() {
      if (objects.size > MOST_PLAIN) packed ??= pack([...objects.values()]);
      const held = packed ? { packed } : { objects: [...objects.values()] };
      const options = { ...(renewalsOf && { renewalsOf }), ...(isTimed && { isTimed, probe: probes.at(-1) }) };
      return { id, server, resource, scope, resourceVersion, heardAt, ...options, ...held };
    },
    probe,
    note(found) {
      hasProbed = true;
      probes.push(found);
    },
    recordRenewalsOf(names) {
      renewalsOf = names;
    },
    async sync(then) {
      const askedAt = clock.now();
      const list = await (await source()).list(resource, scope, objects);
      listedUpTo = revision(list.resourceVersion);
      const listedAt = clock.now();
      let reconnected = false;
      let moved = { to: resourceVersion, at: listedAt };
      while (!hasDelivered(list)) {
        if (moved.to !== resourceVersion) moved = { to: resourceVersion, at: clock.now() };
        const waited = clock.now() - moved.at;
        if (waited > DRAIN.reconnectMs && !reconnected) {
          reconnected = true;
          connection.abort();
        }
        const isLost = waited > DRAIN.giveUpMs || clock.now() - listedAt > DRAIN.mostMs;
        if (isLost) adopt(list, askedAt, 'the watch fell behind a list and did not catch up');
        else await clock.sleep(DRAIN.checkMs);
      }
      then?.();
      heardAt = Math.max(heardAt, askedAt);
    },
    stop() {
      stopped = true;
      connection.abort();
    },
  };
}
