import * as z from 'zod';
import { type TrialId, trialKey } from '../../engine/trial/trial.ts';
import { createDocument, readDocument, unlessDamaged } from '../../store/documents.ts';
import type { Store } from '../../store/store.ts';

const slotSchema = z.object({ trial: z.string() });

/** Takes one of the night's slots by a create-only write. A retry finds the slot that it took before. */
export async function takeRemovalSlot(store: Store, id: TrialId, night: string, slots: number): Promise<boolean> {
  const trial = trialKey(id);
  for (let slot = 1; slot <= slots; slot++) {
    const key = `node-removals/${night}/${slot}.json`;
    if (await createDocument(store, key, { trial })) return true;
    if ((await readDocument(store, key, slotSchema).catch(unlessDamaged))?.trial === trial) return true;
  }
  return false;
}
