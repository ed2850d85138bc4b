import { plural, some } from '../../base/wording.ts';
import {
  eachOf,
  evidenceOf,
  type Held,
  held,
  type Invariant,
  type Judgement,
  NOT_REACHED,
  slowest,
  unknown,
  unlessStale,
} from '../../engine/judging/invariant.ts';
import { ALL_NODES } from '../../engine/judging/node-record.ts';
import { RUNS_TO_COMPLETION } from '../../kit/availability/baseline.ts';
import { isRemoval, type WorkloadLife } from '../../kit/availability/lives.ts';
import { judgeEachRollout } from '../../kit/rollouts/invariants.ts';
import { CONTROLLER_KINDS } from '../../kubernetes/objects/revisions.ts';
import { describeSubject } from '../../kubernetes/objects/subject.ts';
import type { Mark } from '../../timeline/entries.ts';
import type { Timeline } from '../../timeline/timeline.ts';
import { judgeCrashes } from './crash-loops.ts';
import { hiddenOutages } from './hidden-outages.ts';
import { type GuardHistory, historyOf } from './history.ts';
import type { Wait } from './judging/recovery.ts';
import { judgeRecovery } from './judging/recovery.ts';
import { requirementsOf } from './judging/requirements.ts';
import type { Shortages } from './judging/shortages.ts';
import { budgetBreaches, judgeShortages, outages } from './judging/shortages.ts';
import { AT_THE_END, READY_OVER, readyCheck } from './record.ts';

export interface GuardLimits {
  grace: number;
  restarts: number;
  deadline: number;
}

/** One guarantee, judged workload by workload. */
interface Rule extends Omit<Invariant, 'judge' | 'applies'> {
  covers?(history: GuardHistory, life: WorkloadLife): boolean;
  judge(history: GuardHistory): (life: WorkloadLife) => Judgement[];
  /** What held, given "3 workloads". */
  summary(workloads: string, parts: Held[]): Held;
  /** Until this is marked, it can be violated but cannot hold. */
  until?: Mark;
}

/** Why no pass can be given, whatever the workloads did. */
function scopeDoubt({ scope, replays, judged, notJudged }: GuardHistory): Judgement | undefined {
  const deleted = scope.pods.filter((name) => replays.lives.namespaces.get(name)?.some(isRemoval));
  const check = 'If that was deliberate, correct the parameters namespaces and selector.';
  if (deleted.length > 0) return unknown(`the guarded namespace ${some(deleted)} was deleted`, check);
  if (judged.some((life) => !notJudged.has(life))) return undefined;
  if (judged.length > 0) return unknown('every guarded workload was deleted or left the scope', check);
  return notJudged.size > 0
    ? unknown('no workload in scope had a ready pod', 'Get the workloads ready first.')
    : unknown('no workload is in scope', 'Correct the parameters namespaces and selector.');
}

function invariantOf({ covers = () => true, judge, summary, until, ...about }: Rule, grace: number): Invariant {
  const coveredIn = (history: GuardHistory): WorkloadLife[] => history.judged.filter((life) => covers(history, life));
  return {
    ...about,
    applies({ timeline }) {
      const history = historyOf(timeline, grace);
      return !history || history.judged.length === 0 || coveredIn(history).length > 0;
    },
    judge({ timeline }) {
      const history = historyOf(timeline, grace);
      if (!history) return NOT_REACHED;
      const [covered, judgeOne] = [coveredIn(history), judge(history)];
      const judgement = eachOf(
        covered.map((life) => [life.subject, judgeOne(life)]),
        (parts) => summary(plural(covered.length, 'workload'), parts),
      );
      const notJudged = [...history.notJudged]
        .filter(([, why]) => why !== RUNS_TO_COMPLETION)
        .map(([{ subject }, message]) => ({ ...subject, verdict: 'not-judged' as const, message }));
      const unjudged = [...(judgement.unjudged ?? []), ...notJudged];
      if (judgement.verdict === 'violated') return { ...judgement, unjudged };
      if (until && !timeline.marked(until)) return { ...NOT_REACHED, unjudged };
      const proved = unlessStale(timeline, history.watches, history.replays.lives.start.at, judgement);
      return { ...(scopeDoubt(history) ?? proved), unjudged };
    },
  };
}

/** A shortage that only the readiness resets of Seatrial's kubelet restart caused carries the kubelet's version, for known issues. */
function judgeAvailability(history: GuardHistory, life: WorkloadLife, shortages: Shortages): Judgement[] {
  const { replays, asRecorded, resets } = history;
  const judgement = judgeShortages(replays, life, shortages);
  const reset = resets.find(({ pod }) => pod.workload === life);
  if (!reset || judgement.verdict === 'violated') return [judgement];
  const withResets = judgeShortages(asRecorded, life, shortages);
  if (withResets.verdict !== 'violated') return [judgement];
  const findings = withResets.findings.map((finding) => ({
    ...finding,
    message: `${finding.message}, when its kubelet restarted`,
    remedy: 'Upgrade the kubelet to 1.35 or later, or spread the pods over more nodes.',
    kubeletVersion: reset.kubeletVersion,
  }));
  return [{ ...withResets, findings }, judgement];
}

function isEverShort({ asRecorded }: GuardHistory, life: WorkloadLife, shortages: Shortages): boolean {
  return [asRecorded.best, asRecorded.worst].some((replay) => shortages(replay, asRecorded.lives, life).length > 0);
}

const withinBudget: Rule = {
  id: 'availability-within-budget',
  guarantee: "a workload's healthy pods never fall below its PodDisruptionBudget",
  kind: 'safety',
  covers: (history, life) =>
    requirementsOf(history.replays, life).budgets.length > 0 || isEverShort(history, life, budgetBreaches),
  judge: (history) => (life) => judgeAvailability(history, life, budgetBreaches),
  summary: (workloads) => held(`${workloads} kept the healthy pods that a PodDisruptionBudget asks for`),
};

/** An outage that also breaks a PodDisruptionBudget is reported only once. */
function isReportedByBudget(history: GuardHistory, life: WorkloadLife): boolean {
  const [judgement] = judgeAvailability(history, life, budgetBreaches);
  const isReset = judgement?.verdict === 'violated' && judgement.findings[0]?.kubeletVersion !== undefined;
  const outage = judgeShortages(history.replays, life, outages).verdict;
  return outage === 'held' || (judgement?.verdict === 'violated' && !isReset) || judgement?.verdict === outage;
}

const staysAvailable: Rule = {
  id: 'stays-available',
  guarantee: 'a workload with two or more replicas, or behind a Service, always has a ready pod',
  kind: 'safety',
  covers: (history, life) =>
    requirementsOf(history.replays, life).staysAvailable !== undefined ||
    (isEverShort(history, life, outages) &&
      !(withinBudget.covers?.(history, life) && isReportedByBudget(history, life))),
  judge: (history) => (life) => judgeAvailability(history, life, outages),
  summary: (workloads) => held(`${workloads} had no outage, other than what was deliberate or accepted`),
};

const noUnaskedRollout: Rule = {
  id: 'no-unasked-rollout',
  guarantee: 'no workload is rolled out unless its template was changed',
  kind: 'safety',
  covers: (_, { subject, controllers }) => CONTROLLER_KINDS.includes(subject.kind) && controllers.length > 0,
  judge({ timeline, watches, replays }) {
    const judged = judgeEachRollout(timeline, { watches: [...watches, ALL_NODES], since: replays.lives.start.at });
    return ({ subject }) => [judged.get(describeSubject(subject)) ?? held('')];
  },
  summary: (workloads, parts) =>
    held(`${workloads} had no rollout without a template change`, { evidence: evidenceOf(parts) }),
};

const noCrashLoops = (most: number): Rule => ({
  id: 'no-crash-loops',
  guarantee: 'no container falls into a crash loop',
  kind: 'safety',
  judge:
    ({ replays }) =>
    (life) => [judgeCrashes(life, replays.lives.start.at, most)],
  summary: (workloads) => held(`${workloads} had no crash loop`),
});

function waitsIn(timeline: Timeline, within: number): Wait[] {
  return timeline.entries.flatMap((over) => {
    if (over.type !== 'mark' || !over.name.startsWith(READY_OVER)) return [];
    const occasion = over.name.slice(READY_OVER.length);
    return { occasion, due: timeline.marked(readyCheck(occasion).due) ?? over, over, within };
  });
}

/** `last` is the wait up to which it is judged. */
const readyAfterwards = (deadline: number, last: string): Rule => ({
  id: 'ready-afterwards',
  guarantee: 'every workload has its ready pods back, after each disruption and at the end',
  kind: 'deadline',
  until: readyCheck(last).over,
  judge(history) {
    const waits = waitsIn(history.timeline, deadline).map((wait) => ({ wait, hidden: hiddenOutages(history, wait) }));
    return (life) => waits.flatMap(({ wait, hidden }) => [judgeRecovery(history.replays, life, wait), ...hidden(life)]);
  },
  summary: (workloads, parts) => held(`${workloads} had enough ready pods ${last}`, { tookMs: slowest(parts) }),
});

export function guardInvariants({ grace, restarts, deadline }: GuardLimits, last = AT_THE_END): Invariant[] {
  const rules = [
    withinBudget,
    staysAvailable,
    noUnaskedRollout,
    noCrashLoops(restarts),
    readyAfterwards(deadline, last),
  ];
  return rules.map((rule) => invariantOf(rule, grace));
}
