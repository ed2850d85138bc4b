import pLimit from 'p-limit';
import { MINUTE } from '../base/duration.ts';
import { UsageError } from '../base/errors.ts';
import { findCheckpoint } from '../engine/trial/checkpoint.ts';
import { namespaceOf, type TrialId } from '../engine/trial/trial.ts';
import { alertsOfRun, concludeRun } from '../run/conclude/conclude-run.ts';
import { STORE_CONCURRENCY } from '../run/conclude/gather-results.ts';
import { closeRun, openRuns, type RunPlan, readPlan } from '../run/plan/run-plan.ts';
import type { Dependencies } from '../run/task.ts';
import { DamagedDocument, unlessDamaged } from '../store/documents.ts';
import type { ClusterSweep, SweepOptions } from './cluster.ts';

/** A step saves every minute, and no other state lasts longer than one invocation's 15. */
const QUIET_MS = 20 * MINUTE;

/** Trials that the sweep saw in their clusters are read first, so a live run on a large fleet costs few reads. */
async function isActive({ store, clock }: Dependencies, plan: RunPlan, sweeps: ClusterSweep[]): Promise<boolean> {
  const { runId, startedAt, clusters } = plan;
  const quietSince = clock.now() - QUIET_MS;
  const trials = clusters.flatMap(({ name: cluster, scenarios }) =>
    scenarios.flatMap((scenario) => [1, 2].map((attempt) => ({ runId, cluster, scenario, attempt }))),
  );
  const seen = new Set(sweeps.flatMap(({ runs }) => runs.map(({ namespace }) => namespace)));
  const likely = trials.filter((id) => seen.has(namespaceOf(id)));
  let isAlive = Date.parse(startedAt) >= quietSince;
  await pLimit(STORE_CONCURRENCY).map(new Set([...likely, ...trials]), async (id) => {
    const checkpoint = isAlive ? undefined : await findCheckpoint(store, id).catch(unlessDamaged);
    if (checkpoint && checkpoint.savedAt >= quietSince) isAlive = true;
  });
  return isAlive;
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
  return !(await isActive(dependencies, plan, sweeps));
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
    const isKnown = !left || ['removed', 'stuck'].includes(left.state) || left.leftovers.length > 0;
    return sweep && isKnown ? (left?.leftovers ?? []) : undefined;
  };
  const conclude = async (runId: string): Promise<boolean> => {
    if (await alertsOfRun(store, runId)) return closeRun(store, runId).then(() => false);
    const plan = await readPlan(store, runId);
    if (!(await isDead(dependencies, plan, sweeps, options))) return false;
    await concludeRun({ ...dependencies, swept }, runId);
    // The command line cannot send a deployment's alerts, so that run stays open for the deployment's own sweep.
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
