import type { Config } from '../../lib/config/config.ts';
import { METRIC_NAMESPACE, METRICS, metricDimensions } from '../../lib/results/alerts/metrics.ts';
import { FLEET } from '../../lib/workflow/machines.ts';
import { DEPLOYED_FUNCTIONS } from './function-roles.ts';
import { machineId, nameIn, pseudo, type Resources } from './template.ts';

const MOST_ALARMS_SHOWN = 100;
const DAY_SECONDS = 86_400;
const region = pseudo('Region');

function graph(title: string, metrics: unknown[][], stat = 'Sum'): object {
  const properties = {
    title,
    region,
    metrics,
    stat,
    period: DAY_SECONDS,
    view: 'timeSeries',
    yAxis: { left: { min: 0 } },
  };
  return { type: 'metric', width: 12, height: 6, properties };
}

/** A search, so that the dashboard's size does not grow with the fleet. */
function byCluster({ stack }: Config, title: string, metric: keyof typeof METRICS): object {
  const schema = [METRIC_NAMESPACE, ...Object.keys(metricDimensions(stack.name, 'any'))].join(',');
  const query = `{${schema}} MetricName="${METRICS[metric].name}" service="${stack.name}"`;
  return graph(title, [[{ id: 'clusters', expression: `SEARCH('${query}', 'Sum', ${DAY_SECONDS})` }]]);
}

function failuresLog(config: Config): object {
  const sources = DEPLOYED_FUNCTIONS.map((name) => `SOURCE '/aws/lambda/${nameIn(config, name)}'`);
  const steps = [
    'fields @timestamp, task, cluster, scenario, step, error.message',
    'filter level = "ERROR"',
    'sort @timestamp desc',
    'limit 50',
  ];
  const properties = { title: 'Tasks that failed', region, view: 'table', query: [...sources, ...steps].join(' | ') };
  return { type: 'log', width: 24, height: 6, properties };
}

export function dashboard(config: Config, allAlarms: Resources): Resources {
  const alarms = Object.values(allAlarms)
    .slice(0, MOST_ALARMS_SHOWN)
    .map(
      ({ Properties }) =>
        `arn:${pseudo('Partition')}:cloudwatch:${region}:${pseudo('AccountId')}:alarm:${Properties.AlarmName}`,
    );
  const executions = ['Succeeded', 'Failed', 'Aborted', 'TimedOut'].map((end) => [
    'AWS/States',
    `Executions${end}`,
    'StateMachineArn',
    `\${${machineId(FLEET)}}`,
  ]);
  const errors = DEPLOYED_FUNCTIONS.map((name) => ['AWS/Lambda', 'Errors', 'FunctionName', nameIn(config, name)]);
  const widgets = [
    { type: 'alarm', width: 24, height: 4, properties: { title: 'Alarms', alarms, sortBy: 'stateUpdatedTimestamp' } },
    byCluster(config, 'Invariants violated', 'invariantsViolated'),
    byCluster(config, 'Inconclusive results', 'runsInconclusive'),
    byCluster(config, 'Incomplete clean-ups', 'cleanupsIncomplete'),
    byCluster(config, 'Results', 'runsFinished'),
    graph('Runs (a failed or inconclusive verdict counts as failed)', executions),
    graph('Function errors', errors),
    failuresLog(config),
  ];
  return {
    Dashboard: {
      Type: 'AWS::CloudWatch::Dashboard',
      Properties: {
        DashboardName: config.stack.name,
        DashboardBody: { 'Fn::Sub': JSON.stringify({ start: '-P14D', periodOverride: 'inherit', widgets }) },
      },
    },
  };
}
