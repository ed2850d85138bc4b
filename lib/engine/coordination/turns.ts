import * as z from 'zod';
import { createDocument, readDocument } from '../../store/documents.ts';
import type { StepContext } from '../trial/step-context.ts';
import { clusterKey, type TrialId, trialIdSchema, trialKey } from '../trial/trial.ts';
import { awaitBarrier } from './barrier.ts';

/** Joins the queue, or finds the place taken by an earlier try. Returns the trials ahead. */
async function queue({ store, id }: StepContext): Promise<TrialId[]> {
  const ahead: TrialId[] = [];
  for (;;) {
    const key = `${clusterKey(id)}/turns/${ahead.length + 1}.json`;
    await createDocument(store, key, { trial: id });
    const { trial = id } = (await readDocument(store, key, z.object({ trial: trialIdSchema }))) ?? {};
    if (trialKey(trial) === trialKey(id)) return ahead;
    ahead.push(trial);
  }
}

/** Waits until every trial of this run and cluster that asked for a turn earlier has cleaned up. */
export async function awaitTurn(ctx: StepContext): Promise<void> {
  const barrier = { name: 'turn', parties: await queue(ctx), dueAt: 0 };
  await awaitBarrier(ctx, barrier, {
    isAwaited: ({ ending }) => !ending?.isFinal,
    message: (scenarios) => `room is short, so waiting for ${scenarios} to end`,
  });
}
