import type { Config } from '../../lib/config/config.ts';
import { CLUSTER, FLEET } from '../../lib/workflow/machines.ts';
import { pascalCase, VERDICT_ERRORS } from '../../lib/workflow/states.ts';
import { allow, policy, role, trustService } from './iam.ts';
import {
  arnOf,
  type Blueprint,
  functionId,
  machineId,
  nameIn,
  type Resource,
  type Resources,
  ref,
} from './template.ts';

/* What starts things: schedules and the status events of executions. What cannot be delivered goes to one queue. */

export const DEAD_LETTER_QUEUE = 'DeadLetterQueue';
export const deadLetterArn = arnOf(DEAD_LETTER_QUEUE);

export const FLEET_BROKE = 'FleetBrokeRule';
export const SCENARIO_BROKE = 'ScenarioBrokeRule';

/** Invoked through Lambda's own queue, with nobody waiting to hear of a failure. */
export const QUEUED_FUNCTIONS: readonly string[] = ['conclude'];

const HOUSEKEEPING = 'rate(30 minutes)';

/** An execution that is red with one of these did its job. */
const SOUND_ERRORS = [...Object.values(VERDICT_ERRORS), 'UsageError'];

interface Timer {
  name: string;
  description: string;
  expression: string;
  timezone?: string | undefined;
  target: object;
  action: string;
  input: object;
}

function schedule(config: Config, timer: Timer): Resources {
  const id = `${pascalCase(timer.name)}Schedule`;
  return {
    [id]: {
      Type: 'AWS::Scheduler::Schedule',
      Properties: {
        Name: nameIn(config, timer.name),
        Description: timer.description,
        ScheduleExpression: timer.expression,
        ScheduleExpressionTimezone: timer.timezone ?? 'UTC',
        FlexibleTimeWindow: { Mode: 'OFF' },
        Target: {
          Arn: timer.target,
          RoleArn: arnOf(`${id}Role`),
          Input: JSON.stringify(timer.input),
          // The default of a day could start the night's disruptions at noon.
          RetryPolicy: { MaximumEventAgeInSeconds: 1800, MaximumRetryAttempts: 20 },
          DeadLetterConfig: { Arn: deadLetterArn },
        },
      },
    },
    [`${id}Role`]: role(config, {
      description: `Seatrial's ${timer.name} schedule`,
      trust: trustService('scheduler'),
      statements: [allow([timer.action], [timer.target]), allow(['sqs:SendMessage'], [deadLetterArn])],
    }),
  };
}

function runSchedule(config: Config): Resources {
  if (config.schedule === undefined) return {};
  return schedule(config, {
    name: 'run',
    description: 'Starts a run on every cluster',
    expression: config.schedule,
    timezone: config.timezone,
    target: ref(machineId(FLEET)),
    action: 'states:StartExecution',
    input: { scheduledTime: '<aws.scheduler.scheduled-time>' },
  });
}

function housekeeping(config: Config, task: string, runsIn: string, description: string): Resources {
  const target = arnOf(functionId(runsIn));
  const action = 'lambda:InvokeFunction';
  return schedule(config, { name: task, description, expression: HOUSEKEEPING, target, action, input: { task } });
}

/** Matches executions of these machines that ended without reaching their verdict. */
function brokeRule(config: Config, name: string, machines: string[], target: object): Resource {
  return {
    Type: 'AWS::Events::Rule',
    Properties: {
      Name: nameIn(config, name),
      EventPattern: {
        source: ['aws.states'],
        'detail-type': ['Step Functions Execution Status Change'],
        detail: {
          stateMachineArn: machines.map((machine) => ref(machineId(machine))),
          $or: [
            { status: ['ABORTED', 'TIMED_OUT'] },
            { status: ['FAILED'], error: [{ 'anything-but': SOUND_ERRORS }, { exists: false }] },
          ],
        },
      },
      Targets: [{ Id: 'sweep', DeadLetterConfig: { Arn: deadLetterArn }, ...target }],
    },
  };
}

function deadLetters(config: Config): Resources {
  const fromRules = {
    Effect: 'Allow',
    Principal: { Service: 'events.amazonaws.com' },
    Action: 'sqs:SendMessage',
    Resource: deadLetterArn,
    Condition: { ArnEquals: { 'aws:SourceArn': [FLEET_BROKE, SCENARIO_BROKE].map(arnOf) } },
  };
  const failures = QUEUED_FUNCTIONS.map((name) => [
    `${pascalCase(name)}Failures`,
    {
      Type: 'AWS::Lambda::EventInvokeConfig',
      Properties: {
        FunctionName: ref(functionId(name)),
        Qualifier: '$LATEST',
        MaximumRetryAttempts: 2,
        DestinationConfig: { OnFailure: { Destination: deadLetterArn } },
      },
    },
  ]);
  return {
    [DEAD_LETTER_QUEUE]: {
      Type: 'AWS::SQS::Queue',
      Properties: {
        QueueName: nameIn(config, 'dead-letters'),
        MessageRetentionPeriod: 14 * 86_400,
        SqsManagedSseEnabled: true,
      },
    },
    DeadLetterQueuePolicy: {
      Type: 'AWS::SQS::QueuePolicy',
      Properties: { Queues: [ref(DEAD_LETTER_QUEUE)], PolicyDocument: policy([fromRules]) },
    },
    ...Object.fromEntries(failures),
  };
}

function statusRules({ config, catalogue }: Blueprint): Resources {
  const scenarios = catalogue.map(({ name }) => name);
  const Arn = arnOf(functionId('conclude'));
  const Input = JSON.stringify({ task: 'redeliver' });
  const permission = (rule: string): Resource => ({
    Type: 'AWS::Lambda::Permission',
    Properties: {
      FunctionName: Arn,
      Action: 'lambda:InvokeFunction',
      Principal: 'events.amazonaws.com',
      SourceArn: arnOf(rule),
    },
  });
  return {
    [FLEET_BROKE]: brokeRule(config, 'fleet-broke', [FLEET], { Arn, Input }),
    [SCENARIO_BROKE]: brokeRule(config, 'scenario-broke', [CLUSTER, ...scenarios], { Arn, Input }),
    [`${FLEET_BROKE}Permission`]: permission(FLEET_BROKE),
    [`${SCENARIO_BROKE}Permission`]: permission(SCENARIO_BROKE),
  };
}

export function triggers(blueprint: Blueprint): Resources {
  const { config } = blueprint;
  return {
    ...runSchedule(config),
    ...housekeeping(config, 'redeliver', 'conclude', 'Sends the alerts that wait after a failed delivery'),
    ...statusRules(blueprint),
    ...deadLetters(config),
  };
}
