import { Trouble } from '../base/errors.ts';
import type { Cluster } from '../cluster/client.ts';
import type { Checkpoint } from './checkpoint.ts';
import { type Invocation, openInvocation } from './invocation.ts';
import { claimLock, RENEW_EVERY_MS, renewHeartbeat } from './leases.ts';
import { lockLost, makeRun } from './make-run.ts';
import type { Run } from './run.ts';
import { namespaceOf, type Trial } from './trial.ts';
import { HandOff } from './waiting.ts';

export interface Work<T> {
  step: string;
  retries: number;
  /** An undo must go on after an interrupt. */
  interruptible: boolean;
  work(run: Run, invocation: Invocation): Promise<T>;
}

export const interrupted = (): Trouble => new Trouble('the run was interrupted');

/** Renews the run's leases and saves its timeline, so that a long wait neither looks dead nor piles up in memory. */
async function keepAlive(invocation: Invocation, halt: AbortController, done: AbortSignal): Promise<void> {
  const { trial, checkpoint, cluster } = invocation;
  const namespace = namespaceOf(trial.id);
  for (;;) {
    await trial.clock.sleep(checkpoint.renewedAt + RENEW_EVERY_MS - trial.clock.now(), done);
    if (done.aborted) return;
    checkpoint.renewedAt = trial.clock.now();
    try {
      if (checkpoint.touched) await renewHeartbeat(cluster, namespace);
      const holder = checkpoint.lock === 'held' && !done.aborted ? await claimLock(cluster, namespace) : namespace;
      if (holder !== namespace) halt.abort(lockLost(holder));
    } catch {
      // A lease outlasts an outage of the API server, and the lock is lost only when another run holds it.
    }
    // A failed save keeps its entries, and the one that ends the invocation reports the failure.
    await invocation.save().catch(() => undefined);
  }
}

/** Does one invocation's work on a trial, recording all the while, and saves for the next however the work ends. */
export async function invoke<T>(trial: Trial, checkpoint: Checkpoint, options: Work<T>): Promise<T> {
  const { step, retries, interruptible, work } = options;
  const { clock, scenario } = trial;
  const cluster = await trial.connect();
  const connectTo = (server: string): Promise<Cluster> => {
    const connect = scenario.servers?.(checkpoint.settings.params)[server];
    if (!connect) throw new Error(`${scenario.name} names no server "${server}"`);
    return connect(run);
  };
  const invocation = openInvocation({ trial, checkpoint, cluster, step, retries, connectTo });
  const startedAt = checkpoint.steps[step]?.startedAt ?? clock.now();
  const halt = new AbortController();
  const done = new AbortController();
  const run = makeRun(invocation, { notBefore: startedAt, at: startedAt }, halt.signal);

  if (interruptible) {
    if (trial.interrupt?.aborted) halt.abort(interrupted());
    trial.interrupt?.addEventListener('abort', () => halt.abort(interrupted()), { signal: done.signal });
  }
  void clock.sleep(trial.sliceMs, done.signal).then(() => halt.abort(new HandOff()));
  const alive = keepAlive(invocation, halt, done.signal);
  try {
    return await work(run, invocation);
  } finally {
    done.abort();
    await invocation.end();
    // A renewal that ran on after clean-up would take the lock again.
    await alive;
  }
}
