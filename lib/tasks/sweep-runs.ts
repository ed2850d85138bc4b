import pLimit from 'p-limit';
import { MINUTE } from '../base/duration.ts';
import { UsageError } from '../base/errors.ts';
import { findCheckpoint } from '../engine/checkpoint.ts';
import { namespaceOf, type TrialId } from '../engine/trial.ts';
import { DamagedDocument, unlessDamaged } from '../store/documents.ts';
import { alertsOfRun, concludeRun } from './conclude-run.ts';
import { STORE_CONCURRENCY } from './gather-results.ts';
import { closeRun, openRuns, type RunPlan, readPlan } from './run-plan.ts';
import type { ClusterSweep, SweepOptions } from './sweep-cluster.ts';
import type { Dependencies } from './task.ts';

/** A step saves every minute, and no other state lasts longer than one invocation's 15. */
const QUIET_MS = 20 * MINUTE;

async function lastSignOf({ store }: Dependencies, { runId, startedAt, clusters }: RunPlan): Promise<number> {
  const trials = clusters.flatMap(({ name: cluster, scenarios }) =>
    scenarios.flatMap((scenario) => [1, 2].map((attempt) => ({ runId, cluster, scenario, attempt }))),
  );
  const checkpoints = await pLimit(STORE_CONCURRENCY).map(trials, (id) =>
    findCheckpoint(store, id).catch(unlessDamaged),
  );
  return checkpoints.reduce((latest, checkpoint) => Math.max(latest, checkpoint?.savedAt ?? 0), Date.parse(startedAt));
}

async function isDead(
  dependencies: Dependencies,
  plan: RunPlan,
  sweeps: ClusterSweep[],
  { force, execution }: SweepOptions,
): Promise<boolean> {
  if (execution !== undefined) return plan.executionId === execution;
  const wasSwept = plan.clusters.every(({ name }) => sweeps.some(({ cluster, error }) => cluster === name && !error));
  if (force && wasSwept && plan.origin !== 'aws') return true;
  return dependencies.clock.now() - (await lastSignOf(dependencies, plan)) > QUIET_MS;
}

/** Gives every dead run its result, and returns their IDs. */
export async function concludeDeadRuns(
  dependencies: Dependencies,
  sweeps: ClusterSweep[],
  options: SweepOptions,
): Promise<string[]> {
  const { store, origin } = dependencies;
  const swept = (id: TrialId): string[] | undefined => {
    const sweep = sweeps.find(({ cluster, error }) => cluster === id.cluster && !error);
    const left = sweep?.runs.find(({ namespace }) => namespace === namespaceOf(id));
    return sweep && (!left || left.state === 'removed' || left.state === 'stuck') ? (left?.leftovers ?? []) : undefined;
  };
  const conclude = async (runId: string): Promise<boolean> => {
    if (await alertsOfRun(store, runId)) return closeRun(store, runId).then(() => false);
    const plan = await readPlan(store, runId);
    if (!(await isDead(dependencies, plan, sweeps, options))) return false;
    await concludeRun({ ...dependencies, swept }, runId);
    // A terminal cannot tell a deployment's news, so that run stays open for the deployment's own sweep.
    if (origin === 'aws' || plan.origin !== 'aws') await closeRun(store, runId);
    return true;
  };

  const concluded: string[] = [];
  for (const runId of await openRuns(store)) {
    try {
      if (await conclude(runId)) concluded.push(runId);
    } catch (error) {
      // A run whose plan has expired or is damaged can never be concluded.
      if (!(error instanceof UsageError || error instanceof DamagedDocument)) throw error;
      await closeRun(store, runId);
    }
  }
  return concluded;
}
