import { type EvictionRecord, evictionRecord, OUR_BUDGETS, quote } from '../../engine/judging/eviction-record.ts';
import {
  held,
  type Invariant,
  type Judgement,
  NOT_REACHED,
  unknown,
  violated,
  type Wording,
} from '../../engine/judging/invariant.ts';
import { isDeparture, isRunningUnready, OUR_PODS } from '../../engine/judging/pods.ts';
import { type EvictionMarks, noClearAnswer, notDeleted } from '../../kit/evictions/invariants.ts';
import type { Budget, Pod } from '../../kubernetes/objects/kinds.ts';
import { isReady, podState } from '../../kubernetes/objects/pod-state.ts';
import { describePod, type Target } from '../../kubernetes/objects/target.ts';
import { markOf } from '../../timeline/entries.ts';
import type { Timeline } from '../../timeline/timeline.ts';

/** A budget with nothing to spare, over the pods of some roles. */
export interface SpentBudget {
  name: string;
  roles: string[];
  minAvailable: number;
  healthy: number;
  /** Set only where the server has the field. */
  policy?: 'IfHealthyBudget' | 'AlwaysAllow' | undefined;
}

export const ENOUGH: SpentBudget = { name: 'enough', roles: ['ready', 'unready'], minAvailable: 1, healthy: 1 };
/** With too few healthy, being unready frees no pod: one that goes does so by a rule of its own. */
export const TOO_FEW: SpentBudget = {
  name: 'too-few',
  roles: ['pending', 'terminating', 'protected'],
  minAvailable: 1,
  healthy: 0,
  policy: 'IfHealthyBudget',
};
export const ALWAYS_ALLOW: SpentBudget = {
  name: 'always-allow',
  roles: ['always-ready', 'always-unready'],
  minAvailable: 2,
  healthy: 1,
  policy: 'AlwaysAllow',
};

/** Whether the server kept a budget's `unhealthyPodEvictionPolicy`. */
export const HAS_POLICIES = markOf<boolean>('has-policies');
export const UNHEALTHY = { pods: markOf<Target[]>('unhealthy-pods'), deed: markOf('evict-unhealthy') };
export const TERMINATING = { pods: markOf<Target[]>('terminating-pod'), deed: markOf('evict-terminating') };
/** A list after both, so that every state which the server went by is before this mark. */
export const ANSWERED = markOf('evictions-answered');

export function isAsPlanned({ status }: Budget, { minAvailable, healthy }: SpentBudget): boolean {
  return status?.desiredHealthy === minAvailable && status.currentHealthy === healthy && !status.disruptionsAllowed;
}

interface EvictionCase extends Wording {
  role: string;
  budget: SpentBudget;
  /** What the pod must be when it is evicted, for the answer to say anything. */
  is(pod: Pod): boolean;
}

/** What was true at `since`, and all that came after it up to `until`. */
function during<T extends { at: number }>(changes: T[], since: number, until: number): T[] {
  const start = changes.findLastIndex(({ at }) => at <= since);
  return start < 0 ? [] : changes.slice(start).filter(({ at }) => at <= until);
}

function unmetPrecondition(
  timeline: Timeline,
  each: EvictionCase,
  pod: Target,
  span: [number, number],
): string | undefined {
  const plan = each.budget;
  const named = timeline.changes(OUR_BUDGETS).filter(({ object }) => object.metadata.name === plan.name);
  const budgets = during(named, ...span);
  if (budgets.length === 0) return `the budget ${plan.name} was not seen`;
  if (budgets.some(({ change, object }) => change === 'deleted' || !isAsPlanned(object, plan))) {
    return `the budget ${plan.name} did not stay at ${plan.healthy} healthy of ${plan.minAvailable} needed`;
  }
  const isLax = ({ spec }: Budget): boolean => spec?.unhealthyPodEvictionPolicy === 'AlwaysAllow';
  if (budgets.some(({ object }) => isLax(object) !== (plan === ALWAYS_ALLOW))) {
    return `something changed the unhealthy-pod policy of the budget ${plan.name}`;
  }
  const odd = during(timeline.life(OUR_PODS, pod.uid), ...span).find(
    (change) => !isDeparture(change) && !each.is(change.object),
  );
  return odd && `${describePod(pod)} was ${podState(odd.object)} when it was to be evicted`;
}

function invariantOf(
  each: EvictionCase,
  marks: EvictionMarks,
  judge: (record: EvictionRecord) => Judgement,
): Invariant {
  return {
    id: each.id,
    guarantee: each.guarantee,
    kind: 'safety',
    judge({ timeline }) {
      const pod = timeline.marked(marks.pods)?.value.find(({ name }) => name === `${each.role}-1`);
      const [sent, answered] = [timeline.marked(marks.deed), timeline.marked(ANSWERED)];
      if (!pod || !sent || !answered) return NOT_REACHED;
      const doubt = unmetPrecondition(timeline, each, pod, [sent.notBefore, answered.at]);
      return doubt ? unknown(doubt) : judge(evictionRecord(timeline, pod, sent.notBefore));
    },
  };
}

/** No lost request can have charged a budget that has nothing to spare, so one refusal is the server's whole answer. */
function refusalOf({ pod, answers }: EvictionRecord, what: string): Judgement | undefined {
  const refusal = answers.find(({ value }) => value.outcome === 'budget-spent');
  const message = refusal && `the eviction of ${what} ${describePod(pod)} was refused: ${quote(refusal)}`;
  return message ? violated(message, { pod, at: refusal.at }) : undefined;
}

function evictionAllowed(each: EvictionCase, what: string): Invariant {
  return invariantOf(each, UNHEALTHY, (record) => {
    const refusal = refusalOf(record, what);
    if (refusal) return refusal;
    if (record.evicted) return held(`the ${what} pod was evicted`);
    return record.stayed && record.got('accepted') ? notDeleted(record) : noClearAnswer(record);
  });
}

const isPending = (pod: Pod): boolean => pod.status?.phase === 'Pending' && !isReady(pod);

export const pendingPodEvicted = evictionAllowed(
  {
    id: 'pending-pod-evicted',
    guarantee: 'a Pending pod is evicted whatever its budget',
    role: 'pending',
    budget: TOO_FEW,
    is: isPending,
  },
  'Pending',
);

/** It is going anyway, so only the answer tells. Its deletion was answered before the eviction was sent. */
export const terminatingPodEvicted = invariantOf(
  {
    id: 'terminating-pod-evicted',
    guarantee: 'the eviction of a terminating pod is accepted whatever its budget',
    role: 'terminating',
    budget: TOO_FEW,
    is: isRunningUnready,
  },
  TERMINATING,
  (record) => {
    const { pod, last } = record;
    const refusal = refusalOf(record, 'terminating');
    if (refusal) return refusal;
    if (record.got('accepted')) return held('the eviction of the terminating pod was accepted');
    if (record.got('gone'))
      return unknown(`${describePod(pod)} was gone before its eviction was answered`, 'Raise linger.');
    return unknown(`the eviction of ${describePod(pod)} got no clear answer${last ? `: ${quote(last)}` : ''}`);
  },
);

export const unreadyPodEvicted = evictionAllowed(
  {
    id: 'unready-pod-evicted',
    guarantee: 'an unready pod is evicted while its budget has enough healthy pods',
    role: 'unready',
    budget: ENOUGH,
    is: isRunningUnready,
  },
  'unready',
);

export const unreadyPodProtected = invariantOf(
  {
    id: 'unready-pod-protected',
    guarantee: 'under IfHealthyBudget, an unready pod is not evicted while too few are healthy',
    role: 'protected',
    budget: TOO_FEW,
    is: isRunningUnready,
  },
  UNHEALTHY,
  (record) => {
    const { pod, last } = record;
    // After a refusal, a pod that went is someone else's doing, whatever answers were lost before it.
    if (record.got('accepted') || (record.evicted && !record.got('budget-spent'))) {
      return violated(`unready ${describePod(pod)} was evicted although too few were healthy`, { pod, at: last?.at });
    }
    return record.got('budget-spent') && record.stayed ? held('refused with 429 by the budget') : noClearAnswer(record);
  },
);

export const alwaysAllowEvicts: Invariant = {
  ...evictionAllowed(
    {
      id: 'always-allow-evicts',
      guarantee: 'under AlwaysAllow, where the server has it, an unready pod is evicted however few are healthy',
      role: 'always-unready',
      budget: ALWAYS_ALLOW,
      is: isRunningUnready,
    },
    'unready',
  ),
  applies: ({ timeline }) => timeline.marked(HAS_POLICIES)?.value !== false,
};
