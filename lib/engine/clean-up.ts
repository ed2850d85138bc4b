import { messageOf } from '../base/errors.ts';
import { Unreachable } from '../cluster/answers.ts';
import { readCheckpoint } from './checkpoint.ts';
import { releaseLock } from './leases.ts';
import { STEP_RETRIES } from './run-step.ts';
import { hasNamespace, type Scenario } from './scenario.ts';
import { namespaceOf, type Trial } from './trial.ts';
import { liftCordons, removeNamespace, type Undo } from './undo.ts';

export const CLEAN_UP = 'Clean up';

export interface Undoing {
  cordons: boolean;
  lock: boolean;
  /** For a scenario that made none. */
  noNamespace?: boolean;
  /** Keeps the namespace, which bars further disruptions and lets a sweep find the run and try again. */
  isUnhealed: boolean;
  /** Whether an unreachable cluster is thrown, for the workflow to try again, and not reported. */
  mayRetry?: boolean;
}

const mayDrain = ({ needs }: Scenario): boolean =>
  needs?.allow?.some((allowance) => allowance === 'drain' || allowance === 'remove-node') ?? false;

/** Marks a leftover that comes from a user's own code, and so says nothing of machines or displaced workloads. */
export const OWN_UNDO_FAILED = "the scenario's own undo failed";

/** Whether the cluster may still lack a machine or a displaced workload, given what the scenario's own undo left. */
export const isUnhealed = (scenario: Scenario, leftovers: string[]): boolean =>
  mayDrain(scenario) && leftovers.some((leftover) => !leftover.includes(OWN_UNDO_FAILED));

/** Undoes what a run did to a cluster, and returns what it could not. One failure does not stop the rest. */
export async function undoAll(undo: Undo, undoing: Undoing): Promise<string[]> {
  const { cordons, lock, noNamespace, isUnhealed, mayRetry } = undoing;
  const { cluster, namespace } = undo;
  const leftovers: string[] = [];
  const attempt = (what: string, work: Promise<void>): Promise<unknown> =>
    work.catch((error: unknown) => {
      if (mayRetry && error instanceof Unreachable) throw error;
      const why = messageOf(error);
      leftovers.push(why.startsWith(what) ? why : `${what} may remain: ${why}`);
    });
  if (cordons) await attempt('a cordon', liftCordons(undo));
  if (isUnhealed) {
    leftovers.push(
      `namespace ${namespace} is kept, and bars disruptions, until a sweep sees the cluster whole or is forced`,
    );
  } else if (!noNamespace) await attempt(`namespace ${namespace}`, removeNamespace(undo));
  if (lock) await attempt('the disruption lock', releaseLock(cluster, namespace));
  return leftovers;
}

export async function cleanUp(trial: Trial, timeoutMs: number, retries: number): Promise<string[]> {
  const { id, store, clock, scenario } = trial;
  // With no checkpoint to say how far the trial got, everything is tried.
  const checkpoint = await readCheckpoint(store, id).catch(() => undefined);
  if (checkpoint && !checkpoint.touched && !checkpoint.lock) return [];
  trial.progress({ id, type: 'step', step: CLEAN_UP });

  const undo: Undo = { cluster: await trial.connect(), clock, namespace: namespaceOf(id), timeoutMs };
  const unrestored = checkpoint?.leftovers ?? [];
  const leftovers = await undoAll(undo, {
    cordons: mayDrain(scenario),
    lock: !checkpoint || checkpoint.lock !== undefined,
    noNamespace: !hasNamespace(scenario),
    isUnhealed: isUnhealed(scenario, unrestored),
    mayRetry: retries < STEP_RETRIES,
  });
  return [...unrestored, ...leftovers];
}
