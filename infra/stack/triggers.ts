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

/** An event pattern holds 2,048 characters, and a machine's ARN may take 140. */
const MACHINES_OF_A_RULE = 12;

/** The rules for the cluster's machine and the scenarios': `scenario-broke`, `scenario-broke-2` and on. */
export function scenarioRules({ catalogue }: Blueprint): { id: string; name: string; machines: string[] }[] {
  const all = [CLUSTER, ...catalogue.map(({ name }) => name)];
  return Array.from({ length: Math.ceil(all.length / MACHINES_OF_A_RULE) }, (_, index) => {
    const name = index === 0 ? 'scenario-broke' : `scenario-broke-${index + 1}`;
    const machines = all.slice(index * MACHINES_OF_A_RULE, (index + 1) * MACHINES_OF_A_RULE);
    return { id: `${pascalCase(name)}Rule`, name, machines };
  });
}

export const SWEEP = 'sweep';
const sweepArn = arnOf(functionId(SWEEP));
const SWEEP_ALL = { task: 'sweep' };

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

/** Status events are best effort, and a terminal's run has none. */
function sweepSchedule(config: Config): Resources {
  return schedule(config, {
    name: SWEEP,
    description: 'Cleans up after dead runs, and sends the alerts that wait',
    expression: 'rate(30 minutes)',
    target: sweepArn,
    action: 'lambda:InvokeFunction',
    input: SWEEP_ALL,
  });
}

/** Matches executions of these machines that ended without reaching their verdict. */
function brokeRule(config: Config, name: string, machines: string[], input?: object): Resource {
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
      Targets: [{ Id: SWEEP, Arn: sweepArn, Input: JSON.stringify(input), DeadLetterConfig: { Arn: deadLetterArn } }],
    },
  };
}

function deadLetters(blueprint: Blueprint): Resources {
  const rules = [FLEET_BROKE, ...scenarioRules(blueprint).map(({ id }) => id)];
  const fromRules = {
    Effect: 'Allow',
    Principal: { Service: 'events.amazonaws.com' },
    Action: 'sqs:SendMessage',
    Resource: deadLetterArn,
    Condition: { ArnEquals: { 'aws:SourceArn': rules.map(arnOf) } },
  };
  return {
    [DEAD_LETTER_QUEUE]: {
      Type: 'AWS::SQS::Queue',
      Properties: {
        QueueName: nameIn(blueprint.config, 'dead-letters'),
        MessageRetentionPeriod: 14 * 86_400,
        SqsManagedSseEnabled: true,
      },
    },
    DeadLetterQueuePolicy: {
      Type: 'AWS::SQS::QueuePolicy',
      Properties: { Queues: [ref(DEAD_LETTER_QUEUE)], PolicyDocument: policy([fromRules]) },
    },
    // Schedules and rules only hand their event to Lambda, and never hear that the function failed.
    SweepFailures: {
      Type: 'AWS::Lambda::EventInvokeConfig',
      Properties: {
        FunctionName: ref(functionId(SWEEP)),
        Qualifier: '$LATEST',
        MaximumRetryAttempts: 2,
        DestinationConfig: { OnFailure: { Destination: deadLetterArn } },
      },
    },
  };
}

function statusRules(blueprint: Blueprint): Resources {
  const { config } = blueprint;
  const permission = (rule: string): Resource => ({
    Type: 'AWS::Lambda::Permission',
    Properties: {
      FunctionName: sweepArn,
      Action: 'lambda:InvokeFunction',
      Principal: 'events.amazonaws.com',
      SourceArn: arnOf(rule),
    },
  });
  return {
    // Concluded at once, a stopped run would report what its scenarios' own events are about to have removed.
    [FLEET_BROKE]: brokeRule(config, 'fleet-broke', [FLEET], SWEEP_ALL),
    [`${FLEET_BROKE}Permission`]: permission(FLEET_BROKE),
    ...Object.fromEntries(
      scenarioRules(blueprint).flatMap(({ id, name, machines }) => [
        [id, brokeRule(config, name, machines)],
        [`${id}Permission`, permission(id)],
      ]),
    ),
  };
}

export function triggers(blueprint: Blueprint): Resources {
  const { config } = blueprint;
  return {
    ...runSchedule(config),
    ...sweepSchedule(config),
    ...statusRules(blueprint),
    ...deadLetters(blueprint),
  };
}
