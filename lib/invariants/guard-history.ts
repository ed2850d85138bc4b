import type { KubeObject } from '../objects/kinds.ts';
import { CONTROLLER_KINDS, describeObject } from '../objects/revisions.ts';
import { isPod, isRolledOut, type Scaled, wantedBy, workloadOf } from '../objects/workload-state.ts';
import type { Change, Entry, Moment, Watch } from '../timeline/entries.ts';
import type { Timeline } from '../timeline/timeline.ts';
import { guardedWatches, REACH, type Reach, ROSTER } from './guard-record.ts';
import { hasCrashedAgain, type Roster } from './guard-roster.ts';
import { type Invariant, type Judgement, NOT_REACHED, unknown } from './invariant.ts';

/** A number over time, in the order seen. */
export type Series = (Moment & { value: number })[];

/** Two watches keep no order between them: an effect on a pod can arrive a little before its cause. */
const SKEW_MS = 2000;

export function extend(series: Series, { notBefore, at }: Moment, value: number): void {
  if (series.at(-1)?.value !== value) series.push({ notBefore, at, value });
}

/** The lowest that it may have been when something was seen on another watch. Zero before it began. */
export function lowestAround(series: Series, { notBefore, at }: Moment): number {
  let [next, end] = [0, series.length];
  while (next < end) {
    const middle = (next + end) >> 1;
    if ((series[middle]?.at ?? 0) <= notBefore) next = middle + 1;
    else end = middle;
  }
  let lowest = series[next - 1]?.value ?? 0;
  for (let point = series[next]; point && point.notBefore <= at + SKEW_MS; point = series[++next]) {
    lowest = Math.min(lowest, point.value);
  }
  return lowest;
}

/** What the guard's judges share, from one pass over the timeline. */
export interface GuardHistory {
  timeline: Timeline;
  reach: Reach;
  watches: Watch[];
  roster: Roster;
  startedAt: number;
  /** The objects at the start. */
  start: KubeObject[];
  /** The entries after that, without those of other watches. */
  later: Entry[];
  /** By workload, why it is not judged. */
  leftOut: Map<string, string>;
  /** By controller, how many pods its owner wanted kept. None while it is being deployed, or once it is deleted. */
  kept: Map<string, Series>;
}

/** Someone changed more than its scale. */
function wasEdited(was: Scaled, is: Scaled): boolean {
  if ((is.metadata.generation ?? 0) <= (was.metadata.generation ?? 0)) return false;
  return is.spec?.templateDigest !== was.spec?.templateDigest || is.spec?.replicas === was.spec?.replicas;
}

/** A partition, a pause or OnDelete can leave old pods for good, which is no deployment under way. */
function wasUnderWay(controller: Scaled): boolean {
  const { kind, spec } = controller;
  return kind !== 'StatefulSet' && !spec?.paused && spec?.updateStrategy?.type !== 'OnDelete';
}

function keptOf(start: KubeObject[], changes: Change[]): Map<string, Series> {
  const isController = ({ kind = '' }: KubeObject): boolean => CONTROLLER_KINDS.includes(kind);
  const kept = new Map<string, Series>();
  const last = new Map<string, { state: Scaled; isDeploying: boolean }>();

  function see(state: Scaled, when: Moment, { isAsked = false, isGone = false }): void {
    const isDeploying = isAsked && !isRolledOut(state);
    const series = kept.get(describeObject(state)) ?? [];
    kept.set(describeObject(state), series);
    last.set(state.metadata.uid, { state, isDeploying });
    extend(series, when, isDeploying || isGone ? 0 : wantedBy(state));
  }

  for (const state of start.filter(isController)) see(state, { notBefore: 0, at: 0 }, { isAsked: wasUnderWay(state) });
  for (const change of changes) {
    const { object } = change;
    if (!isController(object)) continue;
    const before = last.get(object.metadata.uid);
    const isAsked = !before || before.isDeploying || wasEdited(before.state, object);
    // A whole deployment can lie inside a gap, and the list then shows only its end.
    if (isAsked && change.change === 'listed') see(object, change, { isGone: true });
    see(object, change, { isAsked, isGone: change.change === 'deleted' });
  }
  return kept;
}

function historyOf(timeline: Timeline): GuardHistory | undefined {
  const [reach, started] = [timeline.marked(REACH)?.value, timeline.marked(ROSTER)];
  if (!reach || !started) return undefined;
  const { value: roster, at: startedAt } = started;
  const watches = guardedWatches(reach);
  const ids = new Set(watches.map(({ id }) => id));
  const entries = timeline.entries.filter((entry) => entry.type !== 'change' || ids.has(entry.watch));
  const split = entries.findIndex((entry) => entry.type === 'mark' && entry.name === ROSTER.name);

  const world = new Map<string, KubeObject>();
  for (const entry of entries.slice(0, split)) if (entry.type === 'change') applyTo(world, entry);
  const [start, later] = [[...world.values()], entries.slice(split + 1)];
  const changes = later.filter((entry) => entry.type === 'change');

  const leftOut = new Map(Object.entries(roster.unhealthy));
  for (const { object } of changes) {
    const name = isPod(object) && hasCrashedAgain(roster, object) && workloadOf(object);
    if (name && !leftOut.has(name)) leftOut.set(name, 'it had just crashed, and went on crashing');
  }
  return { timeline, reach, watches, roster, startedAt, start, later, leftOut, kept: keptOf(start, changes) };
}

export function applyTo(world: Map<string, KubeObject>, { change, object }: Change): void {
  if (change === 'deleted') world.delete(object.metadata.uid);
  else world.set(object.metadata.uid, object);
}

const histories = new WeakMap<Timeline, GuardHistory | undefined>();

export const NOTHING_HEALTHY = 'every workload in scope was unhealthy from the start';

/** An invariant about the guarded workloads. With none to guard, it is unknown. */
export function guardInvariant(
  about: Omit<Invariant, 'judge'>,
  judge: (history: GuardHistory) => Judgement,
): Invariant {
  return {
    ...about,
    judge({ timeline }) {
      const history = histories.get(timeline) ?? historyOf(timeline);
      histories.set(timeline, history);
      if (!history) return NOT_REACHED;
      const { roster, leftOut } = history;
      if (Object.keys(roster.healthy).some((name) => !leftOut.has(name))) return judge(history);
      return unknown(leftOut.size > 0 ? NOTHING_HEALTHY : 'no workload is in scope');
    },
  };
}
