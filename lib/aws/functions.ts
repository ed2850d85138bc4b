import type * as z from 'zod';
import { MINUTE } from '../base/duration.ts';
import { Trouble } from '../base/errors.ts';
import { callAws, PATIENCE, regionOf } from './calls.ts';
import { failureMessage } from './function-errors.ts';

/** Runs a task in one of the stack's functions. Never retried, since a task may send an alert. */
export async function invokeTask<T>(arn: string, event: { task: string }, answer: z.ZodType<T>): Promise<T> {
  const { InvokeCommand, LambdaClient } = await import('@aws-sdk/client-lambda');
  const requestHandler = { ...PATIENCE.requestHandler, socketTimeout: 15 * MINUTE };
  const client = new LambdaClient({ requestHandler, maxAttempts: 1, region: regionOf(arn) });
  const call = { what: `invoke ${arn}`, denied: 'Allow lambda:InvokeFunction on it.', missing: 'Deploy again.' };
  return callAws(call, async () => {
    const command = new InvokeCommand({ FunctionName: arn, Payload: JSON.stringify(event) });
    const { FunctionError, Payload } = await client.send(command).finally(() => client.destroy());
    const text = Payload?.transformToString() || 'null';
    if (FunctionError) {
      throw new Trouble(`${event.task} failed: ${failureMessage(text)}`, { remedy: `Read the log of ${arn}.` });
    }
    const parsed = answer.safeParse(JSON.parse(text));
    if (parsed.success) return parsed.data;
    throw new Trouble(`the response to ${event.task} has an unknown format`, {
      remedy: 'Deploy this version of Seatrial.',
    });
  });
}
