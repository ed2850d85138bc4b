export type EvictionOutcome =
  | 'accepted'
  /** The pod, or that UID, no longer exists. */
  | 'gone'
  | 'budget-spent'
  /** The bug of kubernetes#37605. */
  | 'conflict'
  /** Throttled, or the budget is not yet observed: nothing happened. */
  | 'not-now'
  /** A server error or no answer: it may or may not have happened. */
  | 'unanswered'
  /** Refused by RBAC, admission or a second PodDisruptionBudget, which says nothing about the cluster. */
  | 'denied';

export interface EvictionAnswer {
  outcome: EvictionOutcome;
  /** 0 when there was no answer. */
  code: number;
  message: string;
  retryAfterMs?: number | undefined;
  remedy?: string | undefined;
}
