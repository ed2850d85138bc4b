import { NEW_WORKLOAD } from '../../kit/availability/baseline.ts';
import { type Lives, livesOf, type WorkloadLife } from '../../kit/availability/lives.ts';
import { idleBudgets } from '../../kit/availability/selectors.ts';
import { valueAt } from '../../kit/availability/series.ts';
import { CREATION_FAILURES } from '../../kit/pods/setup-problems.ts';
import { PODS, SERVICES } from '../../kubernetes/objects/kinds.ts';
import type { Entry, Watch } from '../../timeline/entries.ts';
import type { Timeline } from '../../timeline/timeline.ts';
import { hasOwnScale } from './judging/excuses.ts';
import { departureOf } from './judging/recovery.ts';
import { replay } from './judging/replay.ts';
import type { Replays } from './judging/shortages.ts';
import { type Reset, readinessResets } from './readiness-resets.ts';
import { GUARD_SCOPE, type GuardScope, guardedWatches, STARTED } from './record.ts';

/** What the guard's invariants and its account share. */
export interface GuardHistory {
  timeline: Timeline;
  scope: GuardScope;
  watches: Watch[];
  /** With the `resets` left out. */
  replays: Replays;
  resets: Reset[];
  /** With the `resets` included. */
  asRecorded: Replays;
  /** The workloads that were judged for some of the time. */
  judged: WorkloadLife[];
  /** Those that were not judged to the end, and why. */
  notJudged: Map<WorkloadLife, string>;
}

function whyNotJudged(replays: Replays, life: WorkloadLife): { why: string; wasJudged: boolean } | undefined {
  const { worst, lives, lastSeen } = replays;
  const { baseline, intents } = life;
  if (baseline.notJudged) return { why: baseline.notJudged, wasJudged: false };
  const wasJudged = worst.of(life).stableOverTime.some(({ value }) => value > 0);
  const departure = departureOf(lives, life, Number.POSITIVE_INFINITY);
  if (departure) return { why: `it ${departure} during the run`, wasJudged };
  if (wasJudged) return undefined;
  const isNew = baseline === NEW_WORKLOAD || baseline.wanted === 0;
  if (isNew && valueAt(intents, lastSeen)?.wanted) return undefined;
  return { why: isNew && hasOwnScale(life) ? 'it is scaled to 0' : 'it never had a ready pod', wasJudged };
}

/** The replay of the timeline, as a function of the changes to leave out. */
function coursesOf(timeline: Timeline, lives: Lives, watches: Watch[], grace: number) {
  const knowsServices = watches.some(({ resource }) => resource === SERVICES);
  const podWatches = watches.filter(({ resource }) => resource === PODS);
  const budgets = lives.budgets.map(({ object }) => object);
  const pods = [...lives.pods.values()].map(({ changes }) => changes[0].object);
  const failures = timeline.readings(CREATION_FAILURES);
  const shared = {
    lives,
    grace,
    lastSeen: Math.min(...podWatches.map((watch) => timeline.syncedAt(watch) ?? 0)),
    idleBudgets: idleBudgets(budgets, pods),
    refusals: new Map(failures.flatMap(({ subject, value }) => (value ? [[subject, value]] : []))),
  };
  return (ignoring?: Set<Entry>): Replays => ({
    ...shared,
    best: replay(lives, { assume: 'best', knowsServices, ignoring }),
    worst: replay(lives, { assume: 'worst', knowsServices, ignoring }),
  });
}

function buildHistory(timeline: Timeline, grace: number): GuardHistory | undefined {
  const [scope, started] = [timeline.marked(GUARD_SCOPE)?.value, timeline.marked(STARTED)];
  if (!scope || !started) return undefined;
  // Format 1 had fewer of them.
  const watches = guardedWatches(scope).filter((watch) => timeline.syncedAt(watch) !== undefined);
  const ids = new Set(watches.map(({ id }) => id));
  const entries = timeline.entries.filter((entry) => entry.type !== 'change' || ids.has(entry.watch));
  const start = entries.find((entry) => entry.type === 'mark' && entry.name === STARTED.name) as Entry;
  // Format 1 did not store the server's time.
  const lives = livesOf(entries, start, started.value.serverNow ?? started.at, scope.selector !== '');
  const courseOf = coursesOf(timeline, lives, watches, grace);
  const resets = readinessResets(timeline, lives);
  const asRecorded = courseOf();
  const replays = resets.length > 0 ? courseOf(new Set(resets.flatMap(({ changes }) => changes))) : asRecorded;
  const left = new Map(lives.workloads.map((life) => [life, whyNotJudged(replays, life)]));
  const judged = lives.workloads.filter((life) => left.get(life)?.wasJudged ?? true);
  const notJudged = new Map([...left].flatMap(([life, found]) => (found ? [[life, found.why] as const] : [])));
  return { timeline, scope, watches, replays, resets, asRecorded, judged, notJudged };
}

const histories = new WeakMap<Timeline, GuardHistory | undefined>();

/** Undefined when the guard did not get as far as recording. A timeline is judged with one `grace`. */
export function historyOf(timeline: Timeline, grace: number): GuardHistory | undefined {
  if (!histories.has(timeline)) histories.set(timeline, buildHistory(timeline, grace));
  return histories.get(timeline);
}
