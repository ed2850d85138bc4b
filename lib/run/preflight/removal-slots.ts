import * as z from 'zod';
import { createDocument, readDocument, unlessDamaged } from '../../store/documents.ts';
import type { Store } from '../../store/store.ts';

const slotSchema = z.object({ trial: z.string() });

/** Takes one of the night's slots for a trial or one of its instances, by a create-only write. A retry finds the slot that it took before. */
export async function takeRemovalSlot(store: Store, trial: string, night: string, slots: number): Promise<boolean> {
  for (let slot = 1; slot <= slots; slot++) {
    const key = `node-removals/${night}/${slot}.json`;
    if (await createDocument(store, key, { trial })) return true;
    if ((await readDocument(store, key, slotSchema).catch(unlessDamaged))?.trial === trial) return true;
  }
  return false;
}
