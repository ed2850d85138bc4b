import { messageOf } from '../../base/errors.ts';
import type { ScenarioResult } from '../../engine/judging/result.ts';
import { readDocument } from '../../store/documents.ts';
import { keySegment } from '../../store/keys.ts';
import { updateOrSetAside } from '../../store/set-aside.ts';
import type { Store } from '../../store/store.ts';
import { advance, type Recorded } from './advance.ts';
import { emptyHistory, type History, historySchema } from './history-format.ts';

/** Only the run that records a change alerts on it, so a terminal's runs have a separate history from a deployment's. */
export const HISTORY_PREFIXES = { aws: 'history/', terminal: 'terminal-history/' } as const;
export type Origin = keyof typeof HISTORY_PREFIXES;

export const historyKey = (cluster: string, scenario: string, origin: Origin = 'aws'): string =>
  `${HISTORY_PREFIXES[origin]}${keySegment(cluster)}/${keySegment(scenario)}.json`;

/** Someone who reproduces an alert wants to know what changed since last night, whoever ran it then. */
async function deployedPass(store: Store, { cluster, scenario }: ScenarioResult): Promise<History['lastPass']> {
  const history = await readDocument(store, historyKey(cluster, scenario), historySchema).catch(() => undefined);
  return history?.lastPass;
}

/** Adds a result (attempts folded, known issues marked) to its history. Safe to repeat: the answer is the same. */
export async function recordResult(store: Store, result: ScenarioResult, origin: Origin = 'aws'): Promise<Recorded> {
  const { cluster, scenario } = result;
  let recorded: Recorded = { changes: [] };
  if (result.paused && result.cleanup !== 'incomplete') return recorded;
  const other = origin === 'terminal' ? await deployedPass(store, result) : undefined;
  const format = { schema: historySchema, fresh: emptyHistory(cluster, scenario) };
  await updateOrSetAside(store, historyKey(cluster, scenario, origin), format, (current, damage) => {
    const isLater = other && other.startedAt > (current.lastPass?.startedAt ?? '');
    const { history, ...answer } = advance(isLater ? { ...current, lastPass: other } : current, result, damage);
    recorded = answer;
    return history;
  });
  return recorded;
}

/** As `recordResult`. If the history is unavailable, every problem counts as new: a repeated alert beats a missed one. */
export async function recordOrAssumeNew(store: Store, result: ScenarioResult, origin: Origin): Promise<Recorded> {
  try {
    return await recordResult(store, result, origin);
  } catch (error) {
    const trouble = `This run is not in the history, so its problems may be alerted again: ${messageOf(error)}`;
    return { changes: advance(emptyHistory(result.cluster, result.scenario), result, trouble).changes };
  }
}
