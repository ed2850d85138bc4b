import { formatDuration } from '../base/duration.ts';
import { plural, some } from '../base/wording.ts';
import type { Pod } from '../objects/kinds.ts';
import { isReady, wasDisrupted } from '../objects/pod-state.ts';
import { isLive, isPod, workloadOf } from '../objects/workload-state.ts';
import type { Change, Moment } from '../timeline/entries.ts';
import { judgeDeadline } from './deadline.ts';
import { applyTo, type GuardHistory, guardedCount, guardInvariant } from './guard-history.ts';
import { AT_THE_END, READY_OVER, readyCheck } from './guard-record.ts';
import { owedBy, type Roster, shrunkenOf, type Tally, talliesOf } from './guard-roster.ts';
import { allOf, held, type Invariant, type Judgement, NOT_REACHED, slowest, unknown } from './invariant.ts';
import { describeState } from './pods.ts';
import { lowestAround } from './series.ts';

/** What became of the pods up to some time. */
interface Fates {
  /** By UID, when each ready pod was seen to become so. */
  readyAt: Map<string, number>;
  /** By workload: its ready pods, when it last fell below those of the start, and how many its owner deleted. */
  workloads: Map<string | undefined, { ready: number; fellAt: number; deleted: number }>;
}

interface Look extends Fates {
  occasion: string;
  due: Moment;
  over: Moment;
  within: number;
}

function notePod({ readyAt, workloads }: Fates, { healthy }: Roster, was: Pod | undefined, seen: Change<Pod>): void {
  const { change, object: pod, at } = seen;
  const name = workloadOf(pod);
  const fate = workloads.get(name) ?? { ready: healthy[name ?? ''] ?? 0, fellAt: 0, deleted: 0 };
  workloads.set(name, fate);
  const [wasLive, live] = [was !== undefined && isLive(was), change !== 'deleted' && isLive(pod)];
  const [wasUp, isUp] = [wasLive && isReady(was ?? pod), live && isReady(pod)];
  if (isUp && !wasUp) readyAt.set(pod.metadata.uid, at);
  if (wasUp && !isUp && fate.ready === healthy[name ?? '']) fate.fellAt = at;
  if (wasLive && !live && !wasDisrupted(pod)) fate.deleted += 1;
  fate.ready += Number(isUp) - Number(wasUp);
}

/** Their scale is not read, so pods that were disrupted and not replaced leave a doubt, and prove nothing. */
function judgeShrunken(tallies: Tally[], roster: Roster, { occasion, workloads }: Look): Judgement[] {
  return shrunkenOf(tallies, roster).flatMap(([name, missing]) => {
    const lost = missing - (workloads.get(name)?.deleted ?? 0);
    return lost > 0 ? unknown(`${name} had not replaced ${plural(lost, 'disrupted pod')} ${occasion}`) : [];
  });
}

function judgeTally(tally: Tally, { roster, kept }: GuardHistory, look: Look): Judgement[] {
  const { name, pods, ready } = tally;
  const { occasion, due, over, within, readyAt, workloads } = look;
  const owed = owedBy(tally, roster);
  if (owed === 0) return [];
  const times = ready.map(({ metadata }) => readyAt.get(metadata.uid) ?? 0).sort((a, b) => a - b);
  const wholeAt = times[owed - 1];
  const lacking = `${name} had ${ready.length} of ${plural(owed, 'pod')} ready`;
  const series = kept.get(name);
  if (wholeAt === undefined && (!(name in roster.healthy) || (series && lowestAround(series, over) === 0))) {
    return [
      unknown(`${lacking} ${occasion}, and was still being deployed`, 'Let the deployment end, or raise the deadline.'),
    ];
  }
  const fellAt = workloads.get(name)?.fellAt ?? 0;
  if (wholeAt === undefined && fellAt > due.at && over.notBefore - fellAt < within) {
    return [unknown(`${lacking} ${occasion}, but had been short for only ${formatDuration(over.at - fellAt)}`)];
  }
  const stuck = pods.filter((pod) => !isReady(pod)).map(describeState);
  const sighting =
    wholeAt === undefined ? { missedAt: over.notBefore } : { reached: { ...due, at: Math.max(due.at, wholeAt) } };
  const missed = (after: string): string =>
    `${lacking} ${occasion}, after ${after}: ${some(stuck, 3) || 'the others were not created'}`;
  return [judgeDeadline(sighting, { since: due, within, happened: `${name} was ready ${occasion}`, missed })];
}

export function readyAfterwards(within: number): Invariant {
  const guarantee = 'every workload has its ready pods back, after each disruption and at the end';
  return guardInvariant({ id: 'ready-afterwards', guarantee, kind: 'deadline' }, (history) => {
    const { timeline, roster, start, later } = history;
    const world = new Map(start.map((object) => [object.metadata.uid, object]));
    const fates: Fates = { readyAt: new Map(), workloads: new Map() };
    const looks: Judgement[][] = [timeline.marked(readyCheck(AT_THE_END).over) ? [] : [NOT_REACHED]];
    for (const entry of later) {
      if (entry.type === 'change') {
        if (isPod(entry.object)) notePod(fates, roster, world.get(entry.object.metadata.uid), entry);
        applyTo(world, entry);
      }
      if (entry.type !== 'mark' || !entry.name.startsWith(READY_OVER)) continue;
      const occasion = entry.name.slice(READY_OVER.length);
      const look = { occasion, due: timeline.marked(readyCheck(occasion).due) ?? entry, over: entry, within, ...fates };
      const tallies = talliesOf(world.values());
      // Workloads that have all been deleted owe nothing.
      looks.push([
        held(''),
        ...tallies.flatMap((tally) => judgeTally(tally, history, look)),
        ...judgeShrunken(tallies, roster, look),
      ]);
    }
    return allOf(looks.flat(), (parts) =>
      held(`none of ${guardedCount(history)} lacked a ready pod ${AT_THE_END}`, { tookMs: slowest(parts) }),
    );
  });
}
