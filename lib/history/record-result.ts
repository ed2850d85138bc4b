import type { ScenarioResult } from '../engine/result.ts';
import { keySegment } from '../store/keys.ts';
import { updateOrSetAside } from '../store/set-aside.ts';
import type { Store } from '../store/store.ts';
import { advance, type Recorded } from './advance.ts';
import { emptyHistory, historySchema } from './history-format.ts';

export const HISTORY_PREFIX = 'history/';

export const historyKey = (cluster: string, scenario: string): string =>
  `${HISTORY_PREFIX}${keySegment(cluster)}/${keySegment(scenario)}.json`;

/** Adds a result (attempts folded, known issues marked) to its history. Safe to repeat: the answer is the same. */
export async function recordResult(store: Store, result: ScenarioResult): Promise<Recorded> {
  const { cluster, scenario } = result;
  const format = { schema: historySchema, fresh: emptyHistory(cluster, scenario) };
  let recorded: Recorded = { changes: [] };
  await updateOrSetAside(store, historyKey(cluster, scenario), format, (current, damage) => {
    const { history, ...answer } = advance(current, result, damage);
    recorded = answer;
    return history;
  });
  return recorded;
}
