import type { EvictionAnswer, EvictionOutcome } from '../../kubernetes/objects/eviction-answer.ts';
import { BUDGETS } from '../../kubernetes/objects/kinds.ts';
import type { Target } from '../../kubernetes/objects/target.ts';
import { probeOf, type Reading, watchOf } from '../../timeline/entries.ts';
import type { Timeline } from '../../timeline/timeline.ts';
import { departureOf, OUR_PODS } from './pods.ts';

/** Every answer to an eviction, by the pod's UID. */
export const EVICTION_ANSWERS = probeOf<EvictionAnswer>('eviction');
export const OUR_BUDGETS = watchOf('budgets', BUDGETS);

/** What was asked about one pod, and what came of it. */
export interface EvictionRecord {
  pod: Target;
  answers: Reading<EvictionAnswer>[];
  last: Reading<EvictionAnswer> | undefined;
  got(outcome: EvictionOutcome): boolean;
  /** Whether the pod began to go, whatever the answers said. */
  departed: boolean;
  /** Whether the pod is known to have still been there, not terminating, after the last answer. */
  stayed: boolean;
  /** It was deleted by Seatrial's eviction, or may have been, if the answer was lost. */
  evicted: boolean;
}

export function evictionRecord(timeline: Timeline, pod: Target, since: number): EvictionRecord {
  const answers = timeline.readings(EVICTION_ANSWERS, pod.uid).filter(({ notBefore }) => notBefore >= since);
  const got = (outcome: EvictionOutcome): boolean => answers.some(({ value }) => value.outcome === outcome);
  const departure = departureOf(timeline, pod);
  const mayBeOurs = got('accepted') || got('unanswered') || timeline.lostReadings(since).length > 0;
  // Evicting a pod that is already on its way out is accepted too.
  const evicted = departure !== undefined && departure.at >= since && mayBeOurs;
  const last = answers.at(-1);
  const stayed = !departure && (timeline.syncedAt(OUR_PODS) ?? 0) >= (last?.at ?? since);
  return { pod, answers, last, got, departed: departure !== undefined, stayed, evicted };
}

export function quote({ value }: Reading<EvictionAnswer>): string {
  return value.code === 0 ? value.message : `${value.code} ${value.message}`.trim();
}
