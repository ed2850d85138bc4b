import pLimit from 'p-limit';
import { DamagedDocument, readDocument } from '../../store/documents.ts';
import type { Store } from '../../store/store.ts';
import { type History, historySchema } from './history-format.ts';
import { historyKeys } from './history-index.ts';
import type { Origin } from './record-result.ts';

const READS_AT_ONCE = 16;

/** Every history in the store, by cluster and scenario, and a sentence for each that is damaged. Writes nothing. */
export async function readHistories(
  store: Store,
  origin: Origin = 'aws',
): Promise<{ histories: History[]; damaged: string[] }> {
  const keys = await historyKeys(store, origin);
  const damaged: string[] = [];
  const read = await pLimit(READS_AT_ONCE).map(keys, (key) =>
    readDocument(store, key, historySchema).catch((error) => {
      if (!(error instanceof DamagedDocument)) throw error;
      damaged.push(error.message);
      return undefined;
    }),
  );
  return { histories: read.filter((history) => history !== undefined), damaged: damaged.sort() };
}
