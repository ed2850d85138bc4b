import { groupBy } from '../base/group-by.ts';
import { onFirstUse } from '../base/on-first-use.ts';
import type { KubeObject } from '../kubernetes/objects/kinds.ts';
import type { Change, Entry, Gap, Mark, Marked, Moment, Probe, Reading, Watch } from './entries.ts';
import { instancesAmong, markIn } from './instances.ts';

/** The objects of each watch at one point of the timeline. A running step sees the present through the same shape. */
export interface World {
  objects<T extends KubeObject>(watch: Watch<T>): T[];
}

/** What is known about when a condition came true. */
export interface Sighting {
  reached?: Moment | undefined;
  /** The latest time at which a list or a probe showed it not to be true yet. A late event may only have been held up. */
  missedAt?: number | undefined;
}

/** Questions to a finished timeline. Pure. */
export interface Timeline {
  readonly entries: readonly Entry[];
  marked<T>(mark: Mark<T>): Marked<T> | undefined;
  readings<T>(probe: Probe<T>, subject?: string): Reading<T>[];
  changes<T extends KubeObject>(watch: Watch<T>): Change<T>[];
  /** Every change of one object. */
  life<T extends KubeObject>(watch: Watch<T>, uid: string): Change<T>[];
  /** Gaps of a watch or a feed that end after `since`. */
  gaps(source: { id: string }, since: number): Gap[];
  /** Spans after `since` whose answers and readings were lost with their invocation. */
  lostReadings(since: number): Gap[];
  /** The last time up to which it is known to be complete. */
  syncedAt(source: { id: string }): number | undefined;
  /** The world as it was known at a time; by default, at the end. */
  worldAt(time?: number): World;
  whenGone(watch: Watch, uid: string): Sighting;
  /** When a condition on some watches first held, at or after `since`. */
  when(watches: Watch[], holds: (world: World) => boolean, since: number): Sighting;
  /** Of a repeated disruption. Each has its own marks and readings, and all the changes. */
  instances(): Timeline[];
}

function emptyWorld(): World & { apply(change: Change): void } {
  const byWatch = new Map<string, Map<string, KubeObject>>();
  return {
    objects: <T extends KubeObject>({ id }: Watch<T>) => [...(byWatch.get(id)?.values() ?? [])] as T[],
    apply({ watch, change, object }) {
      const objects = byWatch.get(watch) ?? new Map<string, KubeObject>();
      byWatch.set(watch, objects);
      if (change === 'deleted') objects.delete(object.metadata.uid);
      else objects.set(object.metadata.uid, object);
    },
  };
}

export function timelineOf(entries: readonly Entry[], instance?: string): Timeline {
  const byType = groupBy(entries, (entry) => entry.type);
  const all = <K extends Entry['type']>(type: K) => (byType.get(type) ?? []) as Extract<Entry, { type: K }>[];
  const byWatch = groupBy(all('change'), (change) => change.watch);
  const byObject = onFirstUse(() => groupBy(all('change'), ({ watch, object }) => `${watch} ${object.metadata.uid}`));

  const life = <T extends KubeObject>(watch: Watch<T>, uid: string): Change<T>[] =>
    (byObject().get(`${watch.id} ${uid}`) ?? []) as Change<T>[];
  const gapsOf = (watch: string | undefined, since: number): Gap[] =>
    all('gap').filter((gap) => gap.watch === watch && gap.at >= since);
  const syncedAt = ({ id }: { id: string }): number | undefined =>
    all('synced').findLast(({ watches }) => watches.includes(id))?.at;

  const positions = onFirstUse(() => new Map(entries.map((entry, index) => [entry, index])));
  const syncedBefore = (entry: Entry, { id }: Watch): number | undefined =>
    all('synced').findLast(
      (sync) => sync.watches.includes(id) && (positions().get(sync) ?? 0) < (positions().get(entry) ?? 0),
    )?.at;

  function whenGone(watch: Watch, uid: string): Sighting {
    const last = life(watch, uid).at(-1);
    if (!last) return {};
    if (last.change === 'deleted') return { reached: last, missedAt: syncedBefore(last, watch) };
    return { missedAt: syncedAt(watch) };
  }

  function when(watches: Watch[], holds: (world: World) => boolean, since: number): Sighting {
    const ids = watches.map(({ id }) => id);
    const world = emptyWorld();
    // A watch that has not been listed yet is not an empty one.
    const listed = new Set<string>();
    const holdsNow = (): boolean => ids.every((id) => listed.has(id)) && holds(world);
    let missedAt: number | undefined;
    let begun = false;
    for (const entry of entries) {
      if (!begun && entry.at >= since) {
        begun = true;
        if (holdsNow()) return { reached: { notBefore: since, at: since } };
      }
      if (entry.type === 'change' && ids.includes(entry.watch)) {
        world.apply(entry);
        if (begun && holdsNow()) return { reached: entry, missedAt };
      }
      if (entry.type === 'synced') {
        for (const id of entry.watches) listed.add(id);
        if (begun && holdsNow()) return { reached: { notBefore: since, at: Math.max(since, entry.at) } };
        if (begun && ids.every((id) => entry.watches.includes(id))) missedAt = entry.at;
      }
    }
    return { missedAt };
  }

  return {
    entries,
    marked: <T>(mark: Mark<T>) =>
      all('mark').find(({ name }) => name === markIn(instance, mark).name) as Marked<T> | undefined,
    readings: <T>({ probe }: Probe<T>, subject?: string) =>
      all('reading').filter(
        (each) =>
          each.probe === probe &&
          each.subject === (subject ?? each.subject) &&
          each.instance === (instance ?? each.instance),
      ) as Reading<T>[],
    changes: <T extends KubeObject>({ id }: Watch<T>) => (byWatch.get(id) ?? []) as Change<T>[],
    life,
    gaps: ({ id }, since) => gapsOf(id, since),
    lostReadings: (since) => gapsOf(undefined, since),
    syncedAt,
    worldAt(time = Number.POSITIVE_INFINITY) {
      const world = emptyWorld();
      for (const change of all('change')) if (change.at <= time) world.apply(change);
      return world;
    },
    whenGone,
    when,
    instances: () => instancesAmong(all('mark').map(({ name }) => name)).map((each) => timelineOf(entries, each)),
  };
}
