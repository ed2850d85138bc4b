import { MINUTE, SECOND } from '../base/duration.ts';
import { checkHalts, checkNotSwept, Halted } from './halts.ts';
import type { Invocation } from './invocation.ts';
import { claimLock } from './leases.ts';
import { askLookouts, heedLookouts } from './lookouts.ts';
import { checkClusterPaused } from './pause.ts';
import type { Run } from './run.ts';

const LOCK_PATIENCE = { within: 15 * MINUTE, every: 2 * SECOND };

export function lockLost(holder: string): Halted {
  return new Halted(`the cluster's disruption lock is held by the run in namespace ${holder}`, {
    remedy: 'Wait for that run to end. If it is dead, free the lock with: seatrial sweep --force',
  });
}

/** Waits for the cluster's disruption lock, or confirms it. */
export async function holdLock(run: Run, { checkpoint, save }: Invocation): Promise<void> {
  const { cluster, namespace } = run;
  const hadIt = checkpoint.lock === 'held';
  if (!checkpoint.lock) {
    checkpoint.lock = 'wanted';
    await save();
  }
  let holder = namespace;
  const claim = async (): Promise<boolean> => {
    const before = holder;
    holder = await claimLock(cluster, namespace);
    if (holder !== namespace && hadIt) throw lockLost(holder);
    if (holder !== namespace && holder !== before) run.say(`waiting for the disruption lock, held by ${holder}`);
    return holder === namespace;
  };
  if (!(await run.poll(claim, LOCK_PATIENCE))) throw lockLost(holder);
  checkpoint.lock = 'held';
}

/** All that must be true before a disruption. The guards are asked only before the first: a disruption may unsettle them. */
export async function clearForDisruption(run: Run, invocation: Invocation): Promise<void> {
  const { trial, checkpoint } = invocation;
  await checkNotSwept(run.cluster, trial);
  await holdLock(run, invocation);
  await (trial.scenario.observer ? heedLookouts(run) : askLookouts(run, { isFirst: false }));
  if (!checkpoint.disrupting) {
    await trial.guards.beforeDisruption(run);
    await holdLock(run, invocation);
    checkpoint.disrupting = true;
    await invocation.save();
  }
  await Promise.all([checkHalts(trial), checkClusterPaused(run.cluster)]);
}
