import * as z from 'zod';
import { MINUTE, SECOND } from '../../base/duration.ts';
import { createDocument, readDocument } from '../../store/documents.ts';
import { findCheckpoint } from '../trial/checkpoint.ts';
import type { StepContext } from '../trial/step-context.ts';
import { clusterKey, resultKey, type TrialId, trialIdSchema, trialKey } from '../trial/trial.ts';

/** Longer than clean-up, which saves no checkpoint, can take. */
const SILENT_MS = 20 * MINUTE;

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

async function isOver({ store, clock }: StepContext, id: TrialId): Promise<boolean> {
  if (await store.get(resultKey(id))) return true;
  return clock.now() - ((await findCheckpoint(store, id))?.savedAt ?? 0) > SILENT_MS;
}

/** Waits until every trial of this run and cluster that asked for a turn earlier has cleaned up. */
export async function awaitTurn(ctx: StepContext): Promise<void> {
  for (const other of await queue(ctx)) {
    if (await isOver(ctx, other)) continue;
    ctx.say(`room is short, so waiting for ${other.scenario} to end`);
    await ctx.poll(() => isOver(ctx, other), { within: Number.POSITIVE_INFINITY, every: SECOND });
  }
}
