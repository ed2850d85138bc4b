import { Logger } from '@aws-lambda-powertools/logger';
import type { MiddlewareObj } from '@middy/core';
import * as z from 'zod';
import { messageWithRemedy, UsageError } from '../../lib/base/errors.ts';
import { type Progress, trialIdSchema } from '../../lib/engine/trial/trial.ts';
import { redact } from './redact.ts';

export const logger = new Logger({
  serviceName: process.env.SEATRIAL_STACK,
  jsonReplacerFn: (_, value) => (typeof value === 'string' ? redact(value) : value),
});

const name = z.string().max(200).optional().catch(undefined);
const trial = trialIdSchema.optional().catch(undefined);

/** All that is logged of an event. The rest may hold anything that someone typed into the console. */
const subjectSchema = z
  .object({
    task: name,
    step: name,
    runId: name,
    cluster: name,
    executionArn: name,
    trial,
    state: z.object({ trial }).optional(),
  })
  .transform(({ trial, state, ...names }) => ({ ...names, ...(trial ?? state?.trial) }))
  .catch({});

export function logProgress(event: Progress): void {
  if (event.type === 'message') logger.info(event.message);
  if (event.type !== 'finished') return;
  const { verdict, reason, cleanup } = event.result;
  logger.info('Trial finished', { verdict, reason, cleanup });
}

/** The runtime logs what is thrown with all its fields, and an SDK's error holds the signed request. */
function bareError(error: unknown): Error {
  const bare = new Error(redact(messageWithRemedy(error)));
  if (!(error instanceof Error)) return bare;
  // The workflows' Retry rules and the alarms go by the name.
  bare.name = error.name;
  bare.stack = redact(error.stack ?? '');
  return bare;
}

/** Every line names its task and trial, and every invocation ends with a line that says how it went. */
export function logTask(): MiddlewareObj {
  let startedAt = 0;
  const took = (): { durationMs: number } => ({ durationMs: Math.round(performance.now() - startedAt) });
  return {
    before({ event }) {
      startedAt = performance.now();
      logger.appendKeys(subjectSchema.parse(event));
    },
    after() {
      logger.info('Task done', took());
    },
    onError(request) {
      const isRefusal = request.error instanceof UsageError;
      const error = bareError(request.error);
      request.error = error;
      if (isRefusal) logger.warn('Input refused', { reason: error.message });
      else logger.error('Task failed', { error, ...took() });
    },
  };
}
