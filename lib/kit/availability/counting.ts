import type { Pod } from '../../kubernetes/objects/kinds.ts';
import type { Watch } from '../../timeline/entries.ts';
import type { Timeline } from '../../timeline/timeline.ts';
import { type Dip, trackDips } from './dips.ts';
import { type Assumption, type Transition, withTransitions } from './transitions.ts';

/** Which of a watch's pods to count, against a fixed minimum. Every loss counts, whatever its cause. */
export interface CountOptions {
  watch: Watch<Pod>;
  counts(pod: Pod): boolean;
  minimum: number;
  since: number;
}

export interface ReadyCounts {
  atFirst: number;
  lowest: number;
  losses: Transition[];
  dips: Dip[];
}

export function countReady(
  { entries }: Timeline,
  { watch, counts, minimum, since }: CountOptions,
  assume: Assumption,
): ReadyCounts {
  const ready = new Set<string>();
  const tally: ReadyCounts = { atFirst: 0, lowest: 0, losses: [], dips: [] };
  const own = entries.filter((entry) => 'watch' in entry && entry.watch === watch.id);
  for (const event of withTransitions(own, assume)) {
    if (!('pod' in event)) continue;
    const { uid } = event.pod.metadata;
    const wasReady = ready.delete(uid);
    if ((event.type === 'gained' || event.type === 'relabelled') && counts(event.pod)) ready.add(uid);
    if (event.at < since) {
      tally.atFirst = ready.size;
      tally.lowest = ready.size;
      continue;
    }
    const loss = wasReady && !ready.has(uid) ? event : undefined;
    if (loss) tally.losses.push(loss);
    tally.lowest = Math.min(tally.lowest, ready.size);
    trackDips(tally.dips, { ready: ready.size, needed: minimum, when: event, loss }, assume);
  }
  return tally;
}
