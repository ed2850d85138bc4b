import pLimit from 'p-limit';
import * as z from 'zod';
import { announce } from '../alerts/announce.ts';
import type { Outcome } from '../alerts/compose.ts';
import { digest } from '../base/digest.ts';
import { MINUTE } from '../base/duration.ts';
import type { ClusterConfig } from '../config/config.ts';
import { haltTrial } from '../engine/halts.ts';
import { bareResult } from '../engine/judge.ts';
import type { ScenarioResult } from '../engine/result.ts';
import { type TrialId, trialIdSchema } from '../engine/trial.ts';
import { historySchema } from '../history/history-format.ts';
import { indexHistories } from '../history/history-index.ts';
import { historyKey, recordResult } from '../history/record-result.ts';
import { readDocument, writeDocument } from '../store/documents.ts';
import { keySegment } from '../store/keys.ts';
import type { Store } from '../store/store.ts';
import { alertsOfRun, deployedChannels } from './conclude-run.ts';
import { redeliverAlerts } from './conclude-tasks.ts';
import { runIdOf } from './run-plan.ts';
import { type ClusterSweep, type SweepOptions, sweepCluster } from './sweep-cluster.ts';
import { concludeDeadRuns } from './sweep-runs.ts';
import { type Dependencies, dispatch, task } from './task.ts';

const CLUSTERS_AT_ONCE = 25;
/** The name under which leftovers that belong to no run of ours are in the history and in alerts. */
const SWEEP = 'sweep';

export interface Sweep {
  clusters: ClusterSweep[];
  /** Dead runs that were given their result. */
  concluded: string[];
}

/** A function has 15 minutes. The rest is for the clusters begun by then, for dead runs and for alerts. */
const LAST_START_MS = 5 * MINUTE;
const NOT_REACHED = 'other clusters took all the time that this sweep had';

/** In a function, each sweep begins at another place, so that silent clusters cannot starve the same ones every time. */
async function sweepClusters(
  dependencies: Dependencies,
  clusters: ClusterConfig[],
  options: SweepOptions,
): Promise<ClusterSweep[]> {
  const { clock, origin } = dependencies;
  const startedAt = clock.now();
  const first = origin === 'aws' ? Number.parseInt(digest([startedAt], 8), 16) % clusters.length : 0;
  const sweeps = await pLimit(CLUSTERS_AT_ONCE).map(
    [...clusters.slice(first), ...clusters.slice(0, first)],
    (cluster) =>
      origin === 'aws' && clock.now() - startedAt > LAST_START_MS
        ? { cluster: cluster.name, runs: [], error: NOT_REACHED }
        : sweepCluster(dependencies, cluster, options),
  );
  return [...sweeps.slice(clusters.length - first), ...sweeps.slice(0, clusters.length - first)];
}

export async function sweep(
  dependencies: Dependencies,
  options: SweepOptions,
  clusters = dependencies.config.clusters,
): Promise<Sweep> {
  const sweeps = await sweepClusters(dependencies, clusters, options);
  return { clusters: sweeps, concluded: options.dryRun ? [] : await concludeDeadRuns(dependencies, sweeps, options) };
}

const stuckKey = (cluster: string): string => `${SWEEP}/${keySegment(cluster)}.json`;

/** Whether the trial's own alert about its leftovers is still to come, or is open. A later clean run closes it. */
async function isTold(store: Store, trial: TrialId | undefined): Promise<boolean> {
  if (!trial) return false;
  if (!(await alertsOfRun(store, trial.runId))) return true;
  const history = await readDocument(store, historyKey(trial.cluster, trial.scenario), historySchema).catch(
    () => undefined,
  );
  return history?.problems.some(({ kind }) => kind === 'leftovers') ?? false;
}

/** Alerts once when leftovers that no open alert tells of cannot be removed, and once when they have been. */
async function reportStrays({ store, config, clock }: Dependencies, sweeps: ClusterSweep[]): Promise<void> {
  const now = clock.now();
  const runId = runIdOf({ id: `${SWEEP} ${now}`, machine: SWEEP, startTime: new Date(now).toISOString() });
  const wasStuck = new Set(await store.list(`${SWEEP}/`));
  for (const { cluster, runs, error } of sweeps) {
    const untold = runs.map(async ({ trial, leftovers }) =>
      leftovers.length > 0 && !(await isTold(store, trial)) ? leftovers : [],
    );
    const leftovers = (await Promise.all(untold)).flat();
    const key = stuckKey(cluster);
    if (error || (leftovers.length === 0 && !wasStuck.has(key))) continue;
    if (leftovers.length > 0) await writeDocument(store, key, { leftovers });
    const result: ScenarioResult = {
      ...bareResult({ runId, cluster, scenario: SWEEP, attempt: 1 }, '', now),
      // A sweep judges nothing. As a pass, its result can say only that leftovers came or went.
      ...{ verdict: 'passed', key, leftovers },
      cleanup: leftovers.length === 0 ? 'complete' : 'incomplete',
    };
    const outcome: Outcome = { result, ...(await recordResult(store, result)) };
    const reproduce = (): string[] => ['seatrial', 'sweep', '--cluster', cluster];
    await announce({ store, clock, runId, reproduce, outcomes: [outcome], channels: deployedChannels(config) });
    await indexHistories(store, 'aws', [result]);
    if (leftovers.length === 0) await store.delete(key);
  }
}

/** EventBridge gives an execution's input as JSON text. */
const inputSchema = z.preprocess(
  (input) => (typeof input === 'string' ? JSON.parse(input) : input),
  z.object({ trial: trialIdSchema.optional(), cluster: z.string().optional() }).catch({}),
);

const executionEnded = task(
  z.object({ executionArn: z.string(), input: inputSchema }),
  async ({ executionArn, input }, dependencies) => {
    // Before its namespace exists, only this stops an invocation that is still in flight.
    if (input.trial) await haltTrial(dependencies.store, input.trial, 'its execution was stopped');
    const name = input.trial?.cluster ?? input.cluster;
    const clusters = dependencies.config.clusters.filter((cluster) => cluster.name === name);
    return sweep(dependencies, { execution: executionArn }, clusters);
  },
);

export const sweepTasks = dispatch({
  'execution-ended': executionEnded,
  async sweep(_, dependencies) {
    const { clusters, concluded } = await sweep(dependencies, {});
    await reportStrays(dependencies, clusters);
    await redeliverAlerts(dependencies);
    return { concluded, clusters: clusters.filter(({ runs, error }) => error || runs.length > 0) };
  },
});
