import { messageOf } from '../base/errors.ts';
import { readCheckpoint } from './checkpoint.ts';
import { releaseLock } from './leases.ts';
import { namespaceOf, type Trial } from './trial.ts';
import { liftCordons, removeNamespace, type Undo } from './undo.ts';

export const CLEAN_UP = 'Clean up';

/** Undoes what a run did to a cluster, and returns what it could not. One failure does not stop the rest. */
export async function undoAll(undo: Undo, { cordons, lock }: { cordons: boolean; lock: boolean }): Promise<string[]> {
  const { cluster, namespace } = undo;
  const leftovers: string[] = [];
  const attempt = (what: string, undoing: Promise<void>): Promise<unknown> =>
    undoing.catch((error: unknown) => {
      const why = messageOf(error);
      leftovers.push(why.startsWith(what) ? why : `${what} may remain: ${why}`);
    });
  if (cordons) await attempt('a cordon', liftCordons(undo));
  await attempt(`namespace ${namespace}`, removeNamespace(undo));
  if (lock) await attempt('the disruption lock', releaseLock(cluster, namespace));
  return leftovers;
}

export async function cleanUp(trial: Trial, timeoutMs: number): Promise<string[]> {
  const { id, store, clock, scenario } = trial;
  // With no checkpoint to say how far the trial got, everything is tried.
  const checkpoint = await readCheckpoint(store, id).catch(() => undefined);
  if (checkpoint && !checkpoint.touched && !checkpoint.lock) return [];
  trial.progress({ id, type: 'step', step: CLEAN_UP });

  const undo: Undo = { cluster: await trial.connect(), clock, namespace: namespaceOf(id), timeoutMs };
  const cordons =
    scenario.needs?.allow?.some((allowance) => allowance === 'drain' || allowance === 'remove-node') ?? false;
  const leftovers = await undoAll(undo, { cordons, lock: !checkpoint || checkpoint.lock !== undefined });
  return [...(checkpoint?.leftovers ?? []), ...leftovers];
}
