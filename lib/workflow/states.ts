import type { FunctionName } from '../run/function-names.ts';

export type State = { Type: string } & Record<string, unknown>;
export type States = Record<string, State>;

export interface StateMachine {
  Comment: string;
  StartAt: string;
  States: States;
}

export const pascalCase = (name: string): string =>
  name.replace(/(?:^|-)(\w)/g, (_, letter: string) => letter.toUpperCase());

// Definitions hold placeholders. CloudFormation substitutes ARNs for them; the local runner looks them up as they are.
export const functionPlaceholder = (name: FunctionName): string => `\${${pascalCase(name)}Function}`;
export const machinePlaceholder = (name: string): string => `\${${pascalCase(name)}Machine}`;

const LAMBDA_FAULTS = [
  'Lambda.ServiceException',
  'Lambda.AWSLambdaException',
  'Lambda.SdkClientException',
  'Lambda.TooManyRequestsException',
];

/** Every task is safe to run twice, so whatever it died of is retried, except input that can never be right. */
function retryRules(retries: number): object[] {
  return [
    { ErrorEquals: ['UsageError'], MaxAttempts: 0 },
    { ErrorEquals: LAMBDA_FAULTS, IntervalSeconds: 1, MaxAttempts: 6, BackoffRate: 2, JitterStrategy: 'FULL' },
    { ErrorEquals: ['States.ALL'], IntervalSeconds: 1, MaxAttempts: retries, BackoffRate: 3 },
  ];
}

/** `States.ALL` leaves out a payload that is too large. */
export function catchAll(next: string, resultPath: string | null): object[] {
  return [['States.DataLimitExceeded'], ['States.ALL']].map((ErrorEquals) => ({
    ErrorEquals,
    ResultPath: resultPath,
    Next: next,
  }));
}

export interface TaskState {
  function: FunctionName;
  payload: { task: string } & Record<string, unknown>;
  /** Where the task's answer goes: a field of the state, the whole state (`$`), or nowhere. */
  answerTo: string | null;
  next: string;
  retries?: number;
  catchRules?: object[];
}

export function invoke({ function: name, payload, answerTo, next, retries = 2, catchRules }: TaskState): State {
  return {
    Type: 'Task',
    Resource: 'arn:aws:states:::lambda:invoke',
    Parameters: { FunctionName: functionPlaceholder(name), Payload: payload },
    ...(answerTo === '$' ? { OutputPath: '$.Payload' } : { ResultPath: answerTo }),
    ...(answerTo !== '$' && answerTo !== null && { ResultSelector: { 'answer.$': '$.Payload' } }),
    Retry: retryRules(retries),
    ...(catchRules && { Catch: catchRules }),
    Next: next,
  };
}

/** What a planning task needs to know about its own execution. */
export const THIS_EXECUTION = {
  'input.$': '$$.Execution.Input',
  execution: { 'id.$': '$$.Execution.Id', 'startTime.$': '$$.Execution.StartTime', 'machine.$': '$$.StateMachine.Id' },
};

/** A Map's processor that runs one child execution. A red child is a result like any other, and is in the store. */
export function childExecution(name: string, parameters: { Input: object } & Record<string, unknown>): object {
  const ended = `${name}: ended`;
  const Input = { ...parameters.Input, 'AWS_STEP_FUNCTIONS_STARTED_BY_EXECUTION_ID.$': '$$.Execution.Id' };
  const throttled = [
    'StepFunctions.ExecutionLimitExceededException',
    'StepFunctions.AWSStepFunctionsException',
    'StepFunctions.SdkClientException',
  ];
  return {
    ProcessorConfig: { Mode: 'INLINE' },
    StartAt: name,
    States: {
      [name]: {
        Type: 'Task',
        Resource: 'arn:aws:states:::states:startExecution.sync:2',
        Parameters: { ...parameters, Input },
        ResultPath: null,
        Retry: [{ ErrorEquals: throttled, IntervalSeconds: 2, MaxAttempts: 5, BackoffRate: 2, JitterStrategy: 'FULL' }],
        Catch: catchAll(ended, null),
        Next: ended,
      },
      [ended]: { Type: 'Pass', Result: 0, End: true },
    },
  };
}

export const CONCLUDE = 'Compare with history and alert';
export const VERDICT = 'Verdict';

/** The error names of executions that are red because of what they found, not because the machinery broke. */
export const VERDICT_ERRORS = { violated: 'InvariantViolated', inconclusive: 'Inconclusive' } as const;

/** How the fleet's machine ends, and a scenario's. */
export function endingStates(): States {
  const is = (standing: string, Next: string): object => ({ Variable: '$.standing', StringEquals: standing, Next });
  return {
    [CONCLUDE]: invoke({
      function: 'conclude',
      payload: { task: 'conclude', 'runId.$': '$.runId' },
      answerTo: '$',
      retries: 4,
      next: VERDICT,
    }),
    [VERDICT]: { Type: 'Choice', Choices: [is('fine', 'Fine'), is('violated', 'Violated')], Default: 'Inconclusive' },
    Fine: { Type: 'Succeed' },
    Violated: { Type: 'Fail', Error: VERDICT_ERRORS.violated, CausePath: '$.cause' },
    Inconclusive: { Type: 'Fail', Error: VERDICT_ERRORS.inconclusive, CausePath: '$.cause' },
  };
}
