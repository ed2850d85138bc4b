import type { Pod } from '../objects/kinds.ts';
import { isHealthy, readySince } from '../objects/pod-state.ts';
import type { Change, Entry, Gap } from '../timeline/entries.ts';
import type { Timeline } from '../timeline/timeline.ts';
import { OUR_PODS } from './pods.ts';

/** One change, or all that the list after a gap found: their order is not known, so they count as one. */
interface Move {
  changes: Change<Pod>[];
  gap?: Gap;
}

function movesOf(entries: readonly Entry[]): Move[] {
  const moves: Move[] = [];
  for (const entry of entries) {
    if (entry.type === 'gap' && entry.watch === OUR_PODS.id) moves.push({ changes: [], gap: entry });
    if (entry.type !== 'change' || entry.watch !== OUR_PODS.id) continue;
    const last = moves.at(-1);
    const isFromList = ['listed', 'deleted'].includes(entry.change) && last?.gap?.notBefore === entry.notBefore;
    if (isFromList) last?.changes.push(entry);
    else moves.push({ changes: [entry] });
  }
  return moves;
}

interface Count {
  at: number;
  healthy: number;
  /** The fewest that can have been healthy since the count before. Lower than `healthy` only across a gap. */
  atLeast: number;
  endsGap: boolean;
  /** The changes that ended a pod's health. */
  losses: Change<Pod>[];
}

/** How many of our pods, or of those among them that count, were healthy after each change. */
export function countsOf({ entries }: Timeline, counts: (pod: Pod) => boolean = () => true): Count[] {
  const healthy = new Map<string, Pod>();
  return movesOf(entries).map(({ changes, gap }) => {
    const before = new Map(healthy);
    for (const { change, object } of changes) {
      if (change !== 'deleted' && counts(object) && isHealthy(object)) healthy.set(object.metadata.uid, object);
      else healthy.delete(object.metadata.uid);
    }
    const steady = [...healthy].filter(([uid, pod]) => {
      const earlier = before.get(uid);
      return earlier && readySince(earlier) === readySince(pod);
    });
    return {
      at: changes.at(-1)?.at ?? gap?.at ?? 0,
      healthy: healthy.size,
      atLeast: gap ? steady.length : healthy.size,
      endsGap: gap !== undefined,
      losses: changes.filter(({ object: { metadata } }) => before.has(metadata.uid) && !healthy.has(metadata.uid)),
    };
  });
}
