import { Metrics, MetricUnit } from '@aws-lambda-powertools/metrics';
import { newViolationsOf, type ScenarioResult } from '../../engine/judging/result.ts';
import { inconclusiveReason } from '../history/verdict-findings.ts';
import type { Delivery } from './outbox.ts';

export const METRIC_NAMESPACE = 'Seatrial';

/**
 * Counts, to be summed. `notifies` says whether the metric's alarm has an action: only where no alert could
 * report the same thing.
 */
export const METRICS = {
  invariantsViolated: { name: 'InvariantsViolated', perCluster: true, notifies: false },
  runsInconclusive: { name: 'RunsInconclusive', perCluster: true, notifies: false },
  cleanupsIncomplete: { name: 'CleanupsIncomplete', perCluster: true, notifies: false },
  /** Its alarm is for a cluster with none, so missing data breaches. */
  runsFinished: { name: 'RunsFinished', perCluster: true, notifies: true },
  alertsWaiting: { name: 'AlertsWaiting', perCluster: false, notifies: true },
  deadLetters: { name: 'DeadLetters', perCluster: false, notifies: true },
} as const;

/** Every metric exists for the stack, and those `perCluster` for each configured cluster too. There are no others. */
export function metricDimensions(stack: string, cluster?: string): Record<string, string> {
  return { service: stack, ...(cluster !== undefined && { cluster }) };
}

type Counts = Partial<Record<keyof typeof METRICS, number>>;

/** Writes one line in CloudWatch's embedded metric format to standard output, which Lambda sends to the log. */
function emit(counts: Counts, stack: string, cluster?: string): void {
  const metrics = new Metrics({ namespace: METRIC_NAMESPACE, serviceName: stack });
  if (cluster !== undefined) metrics.addDimension('cluster', cluster);
  for (const [metric, count] of Object.entries(counts)) {
    metrics.addMetric(METRICS[metric as keyof Counts].name, MetricUnit.Count, count);
  }
  process.stdout.write(`${JSON.stringify(metrics.serializeMetrics())}\n`);
}

function countsOf(results: ScenarioResult[], resting: string[]): Counts {
  return {
    invariantsViolated: results.flatMap(newViolationsOf).length,
    runsInconclusive: results.filter((result) => inconclusiveReason(result) !== undefined).length,
    cleanupsIncomplete: results.filter(({ cleanup }) => cleanup === 'incomplete').length,
    runsFinished: results.length + resting.length,
  };
}

/** Zeros too, so that an alarm returns to OK. A `resting` cluster had no scenario due, and has missed no run. */
export function emitResultMetrics(
  results: ScenarioResult[],
  { stack, resting }: { stack: string; resting: string[] },
): void {
  emit(countsOf(results, resting), stack);
  for (const cluster of new Set(results.map((result) => result.cluster))) {
    const own = results.filter((result) => result.cluster === cluster);
    emit(countsOf(own, []), stack, cluster);
  }
  for (const cluster of resting) emit(countsOf([], [cluster]), stack, cluster);
}

export function emitDeliveryMetrics(deliveries: Delivery[], { stack }: { stack: string }): void {
  const total = (of: 'waiting' | 'dead'): number => deliveries.reduce((sum, delivery) => sum + delivery[of], 0);
  emit({ alertsWaiting: total('waiting'), deadLetters: total('dead') }, stack);
}
