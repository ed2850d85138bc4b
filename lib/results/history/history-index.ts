import * as z from 'zod';
import type { TrialId } from '../../engine/trial/trial.ts';
import { readDocument, unlessDamaged } from '../../store/documents.ts';
import { updateOrSetAside } from '../../store/set-aside.ts';
import type { Store } from '../../store/store.ts';
import { HISTORY_PREFIXES, historyKey, type Origin } from './record-result.ts';

const indexSchema = z.object({ keys: z.array(z.string()) });
type Index = z.infer<typeof indexSchema>;

const INDEX_KEYS = { aws: 'history-index.json', terminal: 'terminal-history-index.json' } as const;

/** Lists the store, whatever the index says. */
export async function historyKeys(store: Store, origin: Origin): Promise<string[]> {
  return (await store.list(HISTORY_PREFIXES[origin])).filter((key) => /\/[^./][^/]*\.json$/.test(key));
}

/**
 * Adds these histories to the index, and returns every key in it, some of which may hold nothing. Only a store with no
 * index, or a damaged one, is listed.
 */
export async function indexHistories(
  store: Store,
  origin: Origin,
  added: Pick<TrialId, 'cluster' | 'scenario'>[],
): Promise<string[]> {
  const index = await readDocument(store, INDEX_KEYS[origin], indexSchema).catch(unlessDamaged);
  const known = index?.keys ?? (await historyKeys(store, origin));
  const all = new Set([...known, ...added.map(({ cluster, scenario }) => historyKey(cluster, scenario, origin))]);
  if (all.size === (index?.keys.length ?? 0)) return known;
  const format = { schema: indexSchema, fresh: { keys: [] } };
  const withAll = ({ keys }: Index): Index => ({ keys: [...new Set([...keys, ...all])].sort() });
  return (await updateOrSetAside<Index>(store, INDEX_KEYS[origin], format, withAll)).keys;
}
