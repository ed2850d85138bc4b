import { PATIENCE, regionOf } from '../aws/calls.ts';
import { errorMessageIn } from '../aws/function-errors.ts';
import type { Clock } from '../base/clock.ts';
import { MINUTE } from '../base/duration.ts';
import { messageOf } from '../base/errors.ts';
import { type ActionResult, type Hook, type HookName, SUCCEEDED } from '../engine/providers.ts';
import { HOOK_ACTION } from './aws-rights.ts';
import { whileRefused } from './refusals.ts';

const LONGEST_INVOCATION_MS = 16 * MINUTE;
/** Lambda gives these before it has run anything. */
const RETRYABLE = /^(TooManyRequests|ResourceNotReady|ResourceConflict)Exception$/;

function outcomeOfError(name: HookName, arn: string, error: unknown): ActionResult {
  const { name: kind = '', $metadata } = error as { name?: string; $metadata?: { httpStatusCode?: number } };
  // An answer that is cut off fails with the status that it began with, which can be 200.
  const status = $metadata?.httpStatusCode ?? 0;
  const neverRan = (status >= 300 && status < 500) || RETRYABLE.test(kind) || /Credentials/.test(kind);
  if (!neverRan) return { state: 'unanswered', why: `the ${name} hook gave no answer: ${messageOf(error)}` };
  return {
    state: 'failed',
    why: `the ${name} hook could not be invoked: ${messageOf(error)}`,
    remedy: `Check that ${arn} exists, and that Seatrial has ${HOOK_ACTION} on it.`,
  };
}

/** The SDK's retries and asynchronous invocation could each run it twice, so neither is used. */
async function invokeOnce(name: HookName, arn: string, event: object, clock: Clock): Promise<ActionResult> {
  const { InvokeCommand, LambdaClient } = await import('@aws-sdk/client-lambda');
  const requestHandler = { ...PATIENCE.requestHandler, socketTimeout: LONGEST_INVOCATION_MS };
  const client = new LambdaClient({ region: regionOf(arn), requestHandler, maxAttempts: 1 });
  const request = { FunctionName: arn, Payload: JSON.stringify(event) };
  try {
    const answer = await whileRefused(RETRYABLE, clock, () => client.send(new InvokeCommand(request)));
    if (!answer.FunctionError) return SUCCEEDED;
    const said = errorMessageIn(answer.Payload?.transformToString() ?? '');
    const why = `the ${name} hook failed${said ? `: ${said.slice(0, 400)}` : ''}`;
    return { state: 'failed', why, remedy: `See the logs of ${arn}.` };
  } catch (error) {
    return outcomeOfError(name, arn, error);
  } finally {
    client.destroy();
  }
}

/** The user's Lambda function. */
export function functionHook(name: HookName, arn: string, clock: Clock): Hook {
  return {
    mayOnlyStart: true,
    async run({ runId, cluster, node, begin }) {
      const { ended } = await begin({ type: 'function', hook: name });
      const outcome = await invokeOnce(name, arn, { hook: name, runId, cluster, node }, clock);
      if (outcome.state !== 'unanswered') await ended();
      return outcome;
    },
  };
}
