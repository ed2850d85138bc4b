import { plural } from '../base/wording.ts';
import type { KubeObject } from '../objects/kinds.ts';
import { CONTROLLER_KINDS, describeObject } from '../objects/revisions.ts';
import { isPod, isRolledOut, type Scaled, wantedBy, workloadOf } from '../objects/workload-state.ts';
import type { Change, Entry, Moment, Watch } from '../timeline/entries.ts';
import type { Timeline } from '../timeline/timeline.ts';
import { guardedWatches, REACH, type Reach, ROSTER } from './guard-record.ts';
import { hasCrashedAgain, type Roster } from './guard-roster.ts';
import { type Invariant, type Judgement, NOT_REACHED, unknown } from './invariant.ts';
import { extend, type Series } from './series.ts';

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
  /** The workloads that had just crashed at the start, and did again. Only their crashes are excused. */
  crashing: Set<string>;
  /** By controller that was deleted, when it last got a new pod. */
  abandoned: Map<string, number>;
  /** By controller, how many pods its owner wanted kept. None while it is being deployed, or once it is deleted. */
  kept: Map<string, Series>;
}

const isController = ({ kind = '' }: KubeObject): boolean => CONTROLLER_KINDS.includes(kind);

/** Someone changed more than its scale. */
function wasEdited(was: Scaled, is: Scaled): boolean {
  if ((is.metadata.generation ?? 0) <= (was.metadata.generation ?? 0)) return false;
  return is.spec?.templateDigest !== was.spec?.templateDigest || is.spec?.replicas === was.spec?.replicas;
}

/** A pause or OnDelete can leave old pods for good, which is no deployment under way. */
function rollsByItself({ spec }: Scaled): boolean {
  return !spec?.paused && spec?.updateStrategy?.type !== 'OnDelete';
}

function keptOf(start: KubeObject[], changes: Change[]): Map<string, Series> {
  const kept = new Map<string, Series>();
  const last = new Map<string, { state: Scaled; isDeploying: boolean }>();

  function see(state: Scaled, when: Moment, { isAsked = false, isGone = false }): void {
    const isDeploying = isAsked && rollsByItself(state) && !isRolledOut(state);
    const series = kept.get(describeObject(state)) ?? [];
    kept.set(describeObject(state), series);
    last.set(state.metadata.uid, { state, isDeploying });
    extend(series, when, isDeploying || isGone ? 0 : wantedBy(state));
  }

  for (const state of start.filter(isController)) {
    see(state, { notBefore: 0, at: 0 }, { isAsked: state.kind !== 'StatefulSet' });
  }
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

function abandonedOf(changes: Change[]): Map<string, number> {
  const lastNewPod = new Map<string | undefined, number>();
  const abandoned = new Map<string, number>();
  for (const { change, object, at } of changes) {
    if (change === 'added' && isPod(object)) lastNewPod.set(workloadOf(object), at);
    if (change !== 'deleted' || !isController(object)) continue;
    abandoned.set(describeObject(object), lastNewPod.get(describeObject(object)) ?? 0);
  }
  return abandoned;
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

  const crashed = changes.filter(({ object }) => isPod(object) && hasCrashedAgain(roster, object));
  const crashing = new Set(crashed.flatMap(({ object }) => workloadOf(object) ?? []));
  const controllers = { kept: keptOf(start, changes), abandoned: abandonedOf(changes) };
  return { timeline, reach, watches, roster, startedAt, start, later, crashing, ...controllers };
}

export function applyTo(world: Map<string, KubeObject>, { change, object }: Change): void {
  if (change === 'deleted') world.delete(object.metadata.uid);
  else world.set(object.metadata.uid, object);
}

export const guardedCount = ({ roster }: GuardHistory): string =>
  plural(Object.keys(roster.healthy).length, 'workload');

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
      const { healthy, unhealthy } = history.roster;
      if (Object.keys(healthy).length > 0) return judge(history);
      return unknown(Object.keys(unhealthy).length > 0 ? NOTHING_HEALTHY : 'no workload is in scope');
    },
  };
}
