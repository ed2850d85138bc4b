import type { EvictionAnswer, EvictionOutcome } from '../objects/eviction-answer.ts';
import { BUDGETS, PODS } from '../objects/kinds.ts';
import type { Target } from '../objects/target.ts';
import { type Answer, explanationOf, isSuccess, remedyFor, saysGone, statusOf, Unreachable } from './answers.ts';
import type { Cluster } from './client.ts';
import type { ApiRequest } from './transport.ts';

const SEVERAL_BUDGETS = /more than one PodDisruptionBudget/i;
/**
 * Longer than the 34 s that the server gives itself. Evictions under one budget take turns there, and one that is cut
 * off may have charged the budget without deleting its pod, which the budget then refuses for two minutes.
 */
const ANSWER_TIMEOUT_MS = 40_000;

export function classifyEviction(answer: Answer, podName: string): EvictionOutcome {
  const message = explanationOf(answer);
  if (isSuccess(answer)) return 'accepted';
  if (saysGone(answer, podName)) return 'gone';
  if (answer.code === 409) return /precondition.*UID|UID.*precondition/i.test(message) ? 'gone' : 'conflict';
  if (answer.code === 429) {
    const causes = statusOf(answer)?.details?.causes ?? [];
    const byBudget = causes.some(({ reason }) => reason === 'DisruptionBudget');
    return byBudget && answer.retryAfterMs === undefined ? 'budget-spent' : 'not-now';
  }
  return answer.code >= 500 && !SEVERAL_BUDGETS.test(message) ? 'unanswered' : 'denied';
}

/** One try, since every answer is evidence. */
export async function evict(cluster: Cluster, pod: Target, gracePeriodSeconds?: number): Promise<EvictionAnswer> {
  const isV1 = (await cluster.pathOf(BUDGETS, {})).includes('/v1/');
  const request: ApiRequest = {
    method: 'POST',
    path: `${await cluster.pathOf(PODS, pod)}/eviction`,
    body: {
      apiVersion: isV1 ? 'policy/v1' : 'policy/v1beta1',
      kind: 'Eviction',
      metadata: { namespace: pod.namespace, name: pod.name },
      deleteOptions: { gracePeriodSeconds, preconditions: { uid: pod.uid } },
    },
  };
  try {
    let answer = await cluster.sendOnce(request, ANSWER_TIMEOUT_MS);
    // A token that had just expired evicted nothing, and the transport now fetches another.
    if (answer.code === 401) answer = await cluster.sendOnce(request, ANSWER_TIMEOUT_MS);
    const message = isSuccess(answer) ? '' : explanationOf(answer);
    const remedy = SEVERAL_BUDGETS.test(message)
      ? 'Stop the policy that adds disruption budgets from adding one in the seatrial-* namespaces.'
      : remedyFor(answer);
    const { code, retryAfterMs } = answer;
    return { outcome: classifyEviction(answer, pod.name), code, message, retryAfterMs, remedy };
  } catch (error) {
    if (error instanceof Unreachable) return { outcome: 'unanswered', code: 0, message: error.message };
    throw error;
  }
}
