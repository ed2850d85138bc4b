import { plural, some } from '../base/wording.ts';
import type { KubeObject, Pod } from '../objects/kinds.ts';
import { isReady, isTerminating, podState } from '../objects/pod-state.ts';
import { describeObject } from '../objects/revisions.ts';
import { describePod, targetOf } from '../objects/target.ts';
import { containersOf, isBackingOff, isPod, workloadOf } from '../objects/workload-state.ts';
import type { Moment } from '../timeline/entries.ts';
import { judgeDeadline } from './deadline.ts';
import { applyTo, type GuardHistory, guardInvariant, lowestAround } from './guard-history.ts';
import { AT_THE_END, READY_OVER, readyCheck } from './guard-record.ts';
import { owedBy, type Tally, talliesOf } from './guard-roster.ts';
import {
  allOf,
  type Finding,
  held,
  type Invariant,
  type Judgement,
  NOT_REACHED,
  slowest,
  unknown,
} from './invariant.ts';
import { ALL_NODES } from './node-record.ts';
import { judgeRollouts } from './rollouts.ts';

const guardedCount = ({ roster, leftOut }: GuardHistory): string =>
  plural(Object.keys(roster.healthy).filter((name) => !leftOut.has(name)).length, 'workload');

export const noUnaskedRollout = guardInvariant(
  { id: 'no-unasked-rollout', guarantee: 'no workload is rolled out unless its template was changed', kind: 'safety' },
  ({ timeline, watches, startedAt, roster, leftOut, kept }) => {
    const isGuarded = (name: string): boolean => name in roster.healthy && !leftOut.has(name);
    if (![...kept.keys()].some(isGuarded)) return held('no Deployment, StatefulSet or DaemonSet is in scope');
    const only = (controller: KubeObject): boolean => isGuarded(describeObject(controller));
    return judgeRollouts(timeline, { watches: [...watches, ALL_NODES], since: startedAt, only });
  },
);

/** Restart counts are durable, so a gap hides no loop of a pod that outlives it. */
export function noCrashLoops(most: number): Invariant {
  const guarantee = 'no container falls into a crash loop';
  return guardInvariant({ id: 'no-crash-loops', guarantee, kind: 'safety' }, (history) => {
    const { start, later, leftOut } = history;
    const atStart = new Map(start.filter(isPod).map((pod) => [pod.metadata.uid, containersOf(pod)]));
    const loops = new Map<string, Finding>();
    for (const entry of later) {
      if (entry.type !== 'change' || !isPod(entry.object) || isTerminating(entry.object)) continue;
      const pod: Pod = entry.object;
      for (const container of containersOf(pod)) {
        const before = atStart.get(pod.metadata.uid)?.find(({ name }) => name === container.name);
        const restarts = container.restartCount - (before?.restartCount ?? 0);
        const workload = (isBackingOff(container) || restarts >= most) && workloadOf(pod);
        if (!workload || leftOut.has(workload) || loops.has(workload)) continue;
        const how = `${isBackingOff(container) ? 'went into CrashLoopBackOff after' : 'had'} ${plural(restarts, 'restart')}`;
        const message = `${workload}: container ${container.name} of ${describePod(targetOf(pod))} ${how}`;
        loops.set(workload, { message, at: entry.at });
      }
    }
    if (loops.size > 0) return { verdict: 'violated', findings: [...loops.values()] };
    const evidence = [...leftOut].map(([name, why]) => `${name} is left out: ${why}`);
    return held(`${guardedCount(history)} had no crash loop`, { evidence });
  });
}

interface Look {
  occasion: string;
  due: Moment;
  over: Moment;
  within: number;
  /** By UID, when each ready pod was seen to become so. */
  readyAt: Map<string, number>;
}

function judgeTally(tally: Tally, { roster, leftOut, kept }: GuardHistory, look: Look): Judgement[] {
  const { name, pods, ready } = tally;
  const { occasion, due, over, within, readyAt } = look;
  const owed = leftOut.has(name) ? 0 : owedBy(tally, roster);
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
  const stuck = pods.filter((pod) => !isReady(pod)).map((pod) => `${describePod(targetOf(pod))} is ${podState(pod)}`);
  const sighting =
    wholeAt === undefined ? { missedAt: over.notBefore } : { reached: { ...due, at: Math.max(due.at, wholeAt) } };
  const missed = (after: string): string =>
    `${lacking} ${occasion}, after ${after}: ${some(stuck, 3) || 'the others were not created'}`;
  return [judgeDeadline(sighting, { since: due, within, happened: `${name} was ready ${occasion}`, missed })];
}

export function readyAfterwards(within: number): Invariant {
  const guarantee = 'every workload has its ready pods back, after each disruption and at the end';
  return guardInvariant({ id: 'ready-afterwards', guarantee, kind: 'deadline' }, (history) => {
    const { timeline, start, later } = history;
    const world = new Map(start.map((object) => [object.metadata.uid, object]));
    const readyAt = new Map<string, number>();
    const looks: Judgement[][] = [timeline.marked(readyCheck(AT_THE_END).over) ? [] : [NOT_REACHED]];
    for (const entry of later) {
      if (entry.type === 'change') {
        const { object, at } = entry;
        const was = world.get(object.metadata.uid);
        if (isPod(object) && isReady(object) && !(was && isReady(was))) readyAt.set(object.metadata.uid, at);
        applyTo(world, entry);
      }
      if (entry.type !== 'mark' || !entry.name.startsWith(READY_OVER)) continue;
      const occasion = entry.name.slice(READY_OVER.length);
      const look = { occasion, due: timeline.marked(readyCheck(occasion).due) ?? entry, over: entry, within, readyAt };
      // Workloads that have all been deleted owe nothing.
      looks.push([held(''), ...talliesOf(world.values()).flatMap((tally) => judgeTally(tally, history, look))]);
    }
    return allOf(looks.flat(), (parts) =>
      held(`none of ${guardedCount(history)} lacked a ready pod ${AT_THE_END}`, { tookMs: slowest(parts) }),
    );
  });
}
