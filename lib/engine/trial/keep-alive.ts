import { claimLock, RENEW_EVERY_MS, renewHeartbeat } from '../coordination/leases.ts';
import { lockLost } from '../coordination/lock.ts';
import { checkClusterPaused, Paused } from '../coordination/pause.ts';
import { BEGIN } from './begin.ts';
import { checkHalts, checkNotSwept, HALT_CHECK_MS, Halted } from './halts.ts';
import type { Invocation } from './invocation.ts';
import { hasNamespace } from './scenario-kinds.ts';
import { namespaceOf } from './trial.ts';

/** Called with a reason to end the step. */
type StopStep = (reason: Error) => void;

/** Any other error is an outage of the store or the API server, which a lease outlasts. */
const onlyIfHalted = (stop: StopStep) => (error: unknown) => {
  if (error instanceof Halted || error instanceof Paused) stop(error);
};

async function renew({ trial, checkpoint, cluster }: Invocation, done: AbortSignal): Promise<void> {
  const namespace = namespaceOf(trial.id);
  if (hasNamespace(trial.scenario)) {
    // In the first step there may be no heartbeat yet.
    await renewHeartbeat(cluster, namespace).catch(async () => {
      if (checkpoint.steps[BEGIN]?.finished) await checkNotSwept(cluster, trial);
    });
  }
  const holder = checkpoint.lock === 'held' && !done.aborted ? await claimLock(cluster, namespace) : namespace;
  if (holder !== namespace) throw lockLost(holder);
  await checkClusterPaused(cluster);
}

/** Renews the run's leases and saves its timeline, so that a long wait neither looks dead nor piles up in memory. */
export async function keepAlive(invocation: Invocation, stop: StopStep, done: AbortSignal): Promise<void> {
  const { trial, checkpoint } = invocation;
  for (;;) {
    await trial.clock.sleep(checkpoint.renewedAt + RENEW_EVERY_MS - trial.clock.now(), done);
    if (done.aborted) return;
    checkpoint.renewedAt = trial.clock.now();
    await renew(invocation, done).catch(onlyIfHalted(stop));
    // A failed save keeps its entries, and the one that ends the invocation reports the failure.
    await invocation.save().catch(() => undefined);
  }
}

export async function listenForHalts({ trial }: Invocation, stop: StopStep, done: AbortSignal): Promise<void> {
  for (;;) {
    await trial.clock.sleep(HALT_CHECK_MS, done);
    if (done.aborted) return;
    await checkHalts(trial).catch(onlyIfHalted(stop));
  }
}
