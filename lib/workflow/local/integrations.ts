import type { Clock } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import { StatesError } from './states-error.ts';

/* The answers of the two service integrations, in the shapes that AWS gives them. */

export type LocalFunction = (event: unknown) => Promise<unknown>;

export type ExecutionResult = { historyEvents: number } & (
  | { status: 'SUCCEEDED'; output: unknown }
  | { status: 'FAILED' | 'ABORTED'; error: string; cause: string }
);

export interface ExecutionStart {
  arn: string;
  machine: string;
  name: string;
  input: unknown;
  startedAt: number;
}

export type StartedExecution = ExecutionStart & { result: Promise<ExecutionResult> };

const MAX_CAUSE_LENGTH = 32_768;

export async function invokeFunction(handler: LocalFunction, event: unknown): Promise<object> {
  try {
    const Payload: unknown = JSON.parse(JSON.stringify(await handler(event)) ?? 'null');
    return { ExecutedVersion: '$LATEST', Payload, StatusCode: 200 };
  } catch (error) {
    const errorType = error instanceof Error ? error.name : typeof error;
    const trace = error instanceof Error ? (error.stack?.split('\n') ?? []) : [];
    const cause = JSON.stringify({ errorType, errorMessage: messageOf(error), trace });
    throw new StatesError(errorType, cause.slice(0, MAX_CAUSE_LENGTH));
  }
}

export async function awaitChild(child: StartedExecution, clock: Clock): Promise<object> {
  const result = await child.result;
  const description = {
    ExecutionArn: child.arn,
    Input: child.input,
    InputDetails: { Included: true },
    Name: child.name,
    StartDate: child.startedAt,
    StateMachineArn: child.machine,
    Status: result.status,
    StopDate: clock.now(),
  };
  if (result.status === 'SUCCEEDED')
    return { ...description, Output: result.output, OutputDetails: { Included: true } };
  // Only a failed execution is sure to have an error and a cause on AWS, so a parent must not count on them otherwise.
  const why = result.status === 'FAILED' ? { Cause: result.cause || undefined, Error: result.error || undefined } : {};
  const cause = JSON.stringify({ ...why, ...description, Input: JSON.stringify(child.input) });
  throw new StatesError('States.TaskFailed', cause);
}
