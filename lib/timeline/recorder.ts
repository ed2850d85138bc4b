import { EventEmitter, once } from 'node:events';
import type { Clock } from '../base/clock.ts';
import { SECOND } from '../base/duration.ts';
import { messageOf } from '../base/errors.ts';
import { together } from '../base/together.ts';
import type { Scope } from '../kubernetes/client/client.ts';
import type { KubeObject } from '../kubernetes/objects/kinds.ts';
import type { Entry, Watch } from './entries.ts';
import type { Feed, FeedCursor } from './feed.ts';
import { followFeed } from './feed.ts';
import { type Cursor, type Follower, follow, type WatchSource } from './follower.ts';
import { keepProbing } from './revision-probes.ts';

/** Writes one invocation's part of the timeline. */
export interface Recorder {
  /** Lists, then follows. Of a watch that is already followed, only `renewalsOf` changes. */
  watch(watch: Watch, scope: Scope): Promise<void>;
  /** Goes on from the feed's saved cursor, if it has one. */
  follow(feed: Feed): void;
  objects<T extends KubeObject>(watch: Watch<T>): T[];
  /** By watch, all its objects. */
  everything(): Record<string, KubeObject[]>;
  write(entry: Entry): void;
  /** Resolves at the next entry or when `signal` aborts. Throws when a watch cannot go on. */
  nextEntry(signal: AbortSignal): Promise<void>;
  /** Proves the timeline complete up to now. Throws when a server does not answer. */
  sync(): Promise<void>;
  /** As `sync`, and each watch ends where it agrees. A server that does not answer leaves a gap. Returns why, if one did not. */
  close(): Promise<string | undefined>;
  /** The entries since the last call, with the cursors that match them. */
  take(): { entries: Entry[]; cursors: Cursor[]; feeds: FeedCursor[] };
  stop(): void;
}

export interface RecorderOptions {
  cursors: Cursor[];
  feeds?: FeedCursor[];
  source(server: string): Promise<WatchSource>;
  clock: Clock;
  /** Called when so many entries are waiting that it is time to `take` them. */
  onBacklog?(): void;
}

/** Beyond one for each object, since taking them costs time for each object too. */
const MOST_WAITING = 2000;
/** A waiter looks at every object when it wakes, so among this many it is woken at most once a second. */
const OBJECTS_A_SECOND = 20_000;
const FEW_OBJECTS = 500;

export function startRecorder({ cursors, feeds = [], source, clock, onBacklog }: RecorderOptions): Recorder {
  const followers = new Map<string, Follower>();
  const feedCursors = new Map(feeds.map((cursor) => [cursor.id, { ...cursor }]));
  const feedFollowers = new Map<string, ReturnType<typeof followFeed>>();
  const written = new EventEmitter().setMaxListeners(0);
  /** By server and resource. One probe serves all the namespaces. */
  const timed = new Map<string, Follower[]>();
  const stopped = new AbortController();
  let entries: Entry[] = [];
  let failure: Error | undefined;
  let isBacklogged = false;

  const size = (): number => [...followers.values()].reduce((sum, follower) => sum + follower.size(), 0);

  function write(entry: Entry): void {
    entries.push(entry);
    if (!isBacklogged && entries.length > MOST_WAITING && entries.length > MOST_WAITING + size()) {
      isBacklogged = true;
      // Later, since the cursors match the entries only between one list or event and the next.
      if (onBacklog) queueMicrotask(onBacklog);
    }
    written.emit('entry');
  }

  function fail(error: Error): void {
    failure = error;
    written.emit('entry');
  }

  function time(follower: Follower, key: string): void {
    const alike = timed.get(key) ?? [];
    timed.set(key, alike);
    if (alike.push(follower) > 1) return;
    const probe = async (): Promise<void> => {
      const found = await follower.probe();
      for (const each of alike) each.note(found);
    };
    void keepProbing(probe, clock, stopped.signal);
  }

  function resume(cursor: Cursor): void {
    const follower = follow(cursor, { source: () => source(cursor.server), clock, write, fail });
    followers.set(cursor.id, follower);
    if (cursor.isTimed) time(follower, `${cursor.server} ${cursor.resource.plural}`);
  }

  async function syncAll(
    isLast: boolean,
    onFailure: (cursor: FeedCursor & { server?: string }, error: unknown) => void,
  ): Promise<void> {
    const at = clock.now();
    const watches: string[] = [];
    await together(
      [...followers, ...feedFollowers].map(([id, follower]) =>
        follower.sync(isLast ? follower.stop : undefined).then(
          () => void watches.push(id),
          (error: unknown) => onFailure(follower.cursor(), error),
        ),
      ),
    );
    write({ type: 'synced', at, watches: watches.sort() });
  }

  cursors.forEach(resume);

  return {
    async watch({ id, resource, server, renewalsOf, isTimed }, scope) {
      const followed = followers.get(id);
      if (followed) return followed.recordRenewalsOf(renewalsOf);
      const heardAt = clock.now();
      const { items, resourceVersion } = await (await source(server)).list(resource, scope);
      // Of two calls at once, the second would start a follower that nothing stops.
      if (followers.has(id)) return;
      const at = clock.now();
      for (const object of items)
        write({ type: 'change', watch: id, server, change: 'listed', object, notBefore: 0, at });
      write({ type: 'synced', at: heardAt, watches: [id] });
      resume({ id, server, resource, scope, resourceVersion, heardAt, renewalsOf, isTimed, objects: items });
    },
    follow(feed) {
      const cursor = feedCursors.get(feed.id) ?? { id: feed.id, heardAt: clock.now() };
      feedCursors.set(feed.id, cursor);
      feedFollowers.set(feed.id, followFeed(feed, cursor, { clock, write }));
    },
    objects<T extends KubeObject>({ id }: Watch<T>): T[] {
      const follower = followers.get(id);
      if (!follower) throw new Error(`"${id}" is read before any step watches it`);
      return follower.objects() as T[];
    },
    everything: () => Object.fromEntries([...followers].map(([id, follower]) => [id, follower.objects()])),
    write,
    async nextEntry(signal) {
      if (!failure) await once(written, 'entry', { signal }).catch(() => undefined);
      if (failure) throw failure;
      if (size() > FEW_OBJECTS) await clock.sleep((SECOND * size()) / OBJECTS_A_SECOND, signal);
    },
    sync: () =>
      syncAll(false, (_, error) => {
        throw error;
      }),
    async close() {
      let problem: string | undefined;
      await syncAll(true, ({ id, server, heardAt }, error) => {
        problem = `the timeline could not be closed: ${messageOf(error)}`;
        write({ type: 'gap', watch: id, server, reason: problem, notBefore: heardAt, at: clock.now() });
      });
      return problem;
    },
    take() {
      const taken = entries;
      entries = [];
      isBacklogged = false;
      return {
        entries: taken,
        cursors: [...followers.values()].map((follower) => follower.cursor()),
        feeds: structuredClone([...feedCursors.values()]),
      };
    },
    stop() {
      stopped.abort();
      for (const follower of [...followers.values(), ...feedFollowers.values()]) follower.stop();
    },
  };
}
