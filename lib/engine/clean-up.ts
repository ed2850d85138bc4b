import { messageOf } from '../base/errors.ts';
import { readCheckpoint } from './checkpoint.ts';
import { releaseLock } from './leases.ts';
import { namespaceOf, type Trial } from './trial.ts';
import { liftCordons, removeNamespace, type Undo } from './undo.ts';

export const CLEAN_UP = 'Clean up';

/** Undoes all that a trial did to its cluster, and returns what it could not. One failure does not stop the rest. */
export async function cleanUp(trial: Trial, timeoutMs: number): Promise<string[]> {
  const { id, store, clock, scenario } = trial;
  // With no checkpoint to say how far the trial got, everything is tried.
  const checkpoint = await readCheckpoint(store, id).catch(() => undefined);
  if (checkpoint && !checkpoint.touched && !checkpoint.lock) return [];
  trial.progress({ id, type: 'step', step: CLEAN_UP });

  const namespace = namespaceOf(id);
  const undo: Undo = { cluster: await trial.connect(), clock, namespace, timeoutMs };
  const leftovers = [...(checkpoint?.leftovers ?? [])];
  const attempt = (what: string, undoing: Promise<void>): Promise<unknown> =>
    undoing.catch((error: unknown) => {
      const why = messageOf(error);
      leftovers.push(why.startsWith(what) ? why : `${what} may remain: ${why}`);
    });

  const mayCordon = scenario.needs?.allow?.some((allowance) => allowance === 'drain' || allowance === 'remove-node');
  if (mayCordon) await attempt('a cordon', liftCordons(undo));
  await attempt(`namespace ${namespace}`, removeNamespace(undo));
  if (!checkpoint || checkpoint.lock) await attempt('the disruption lock', releaseLock(undo.cluster, namespace));
  return leftovers;
}
