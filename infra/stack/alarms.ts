import type { Config } from '../../lib/config/config.ts';
import { METRIC_NAMESPACE, METRICS, metricDimensions } from '../../lib/results/alerts/metrics.ts';
import { pascalCase } from '../../lib/workflow/states.ts';
import { dimensionsOf } from './missing-runs.ts';
import { nameIn, type Resources, ref, type StackInput } from './template.ts';
import { topicArn } from './topic.ts';
import { DEAD_LETTER_QUEUE, FLEET_RULE, scenarioRules } from './triggers.ts';

/** Fires at a count of 1. */
interface Alarm {
  name: string;
  description: string;
  /** False if one of Seatrial's own alerts already reports the same. */
  notifies: boolean;
  metric: object;
}

const counted = (Namespace: string, MetricName: string, dimensions: Record<string, unknown>): object => ({
  Namespace,
  MetricName,
  Dimensions: dimensionsOf(dimensions),
  Statistic: 'Sum',
  Period: 300,
  TreatMissingData: 'notBreaching',
});

function resultAlarms({ stack }: Config): Alarm[] {
  const on = (key: keyof typeof METRICS, changes: object = {}): Pick<Alarm, 'notifies' | 'metric'> => ({
    notifies: METRICS[key].notifies,
    metric: { ...counted(METRIC_NAMESPACE, METRICS[key].name, metricDimensions(stack.name)), ...changes },
  });
  const untilTheNextRun = { TreatMissingData: 'ignore' };
  return [
    {
      name: 'invariant-violated',
      description: 'The last run violated an invariant that is not a known issue. See: seatrial history',
      ...on('invariantsViolated', untilTheNextRun),
    },
    {
      name: 'runs-inconclusive',
      description: 'The last run had a result that could not be judged. See: seatrial history',
      ...on('runsInconclusive', untilTheNextRun),
    },
    {
      name: 'clean-up-incomplete',
      description: 'Something was left in a cluster. Run: seatrial sweep',
      ...on('cleanupsIncomplete', untilTheNextRun),
    },
    {
      name: 'alerts-waiting',
      description: 'Alerts have waited for an hour because a channel fails. alerts/outbox/ in the store has the error.',
      // The minimum, so that nobody is paged for a failure that the next delivery fixes.
      ...on('alertsWaiting', { Statistic: 'Minimum', Period: 3600 }),
    },
    {
      name: 'alerts-given-up',
      description: 'An alert could not be delivered and was given up. It is under alerts/dead/ in the store.',
      ...on('deadLetters'),
    },
  ];
}

/** The metric ExecutionsFailed also counts failed verdicts, so these count matches of the rules that exclude those. */
function infrastructureAlarms(input: StackInput): Alarm[] {
  const { config } = input;
  const matches = (rule: string): object => counted('AWS/Events', 'TriggeredRules', { RuleName: ref(rule) });
  const queue = { QueueName: { 'Fn::GetAtt': [DEAD_LETTER_QUEUE, 'QueueName'] } };
  return [
    {
      name: FLEET_RULE.name,
      description: `A run failed, timed out or was stopped before it could alert. See the executions of ${nameIn(config, 'fleet')}.`,
      notifies: true,
      metric: matches(FLEET_RULE.id),
    },
    ...scenarioRules(input).map(({ id, name }) => ({
      name,
      description: "A scenario's or cluster's execution failed, timed out or was stopped. Its result is inconclusive.",
      notifies: false,
      metric: matches(id),
    })),
    {
      name: 'dead-letters',
      description: `A schedule or a status event could not be acted on. Read, then purge, the queue ${nameIn(config, 'dead-letters')}.`,
      notifies: true,
      metric: { ...counted('AWS/SQS', 'ApproximateNumberOfMessagesVisible', queue), Statistic: 'Maximum' },
    },
  ];
}

export function alarms(input: StackInput): Resources {
  const { config } = input;
  const all = [...resultAlarms(config), ...infrastructureAlarms(input)].map(
    ({ name, description, notifies, metric }) => [
      `${pascalCase(name)}Alarm`,
      {
        Type: 'AWS::CloudWatch::Alarm',
        Properties: {
          AlarmName: nameIn(config, name),
          AlarmDescription: description,
          ...metric,
          ComparisonOperator: 'GreaterThanOrEqualToThreshold',
          Threshold: 1,
          EvaluationPeriods: 1,
          AlarmActions: notifies ? [topicArn(config)] : undefined,
        },
      },
    ],
  );
  return Object.fromEntries(all);
}
