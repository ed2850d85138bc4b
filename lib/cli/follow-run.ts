import pLimit from 'p-limit';
import type { ExecutionEnding, RemoteExecution } from '../aws/executions.ts';
import { systemClock } from '../base/clock.ts';
import { MINUTE, SECOND } from '../base/duration.ts';
import { UsageError } from '../base/errors.ts';
import { findCheckpoint } from '../engine/trial/checkpoint.ts';
import { type Progress, resultKey, runKey, type TrialId, trialKey } from '../engine/trial/trial.ts';
import { readResult } from '../run/conclude/results.ts';
import { type RunPlan, readPlan, runIdOf } from '../run/plan/run-plan.ts';
import type { Store } from '../store/store.ts';

const POLL_MS = 2 * SECOND;
/** A laptop's network may come and go during a run of an hour. */
const OUTAGE_MS = 2 * MINUTE;

/** A run's ID holds the second in which its execution began, and AWS may not report exactly the same time twice. */
async function findPlan(store: Store, { arn, startedAt }: RemoteExecution): Promise<RunPlan | undefined> {
  for (const time of [startedAt, startedAt - SECOND, startedAt + SECOND]) {
    try {
      return await readPlan(store, runIdOf({ id: arn, startTime: new Date(time).toISOString(), machine: '' }));
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
    }
  }
  return undefined;
}

async function progressOf(store: Store, id: TrialId): Promise<Progress | undefined> {
  const result = await readResult(store, resultKey(id));
  if (result) return { id, type: 'finished', result };
  const step = Object.keys((await findCheckpoint(store, id))?.steps ?? {}).at(-1);
  return step === undefined ? undefined : { id, type: 'step', step };
}

/** Waits for an execution's end, and shows its progress from what it stores. One that refused its input has no plan. */
export async function followRun(
  execution: RemoteExecution,
  store: Store,
  show: (event: Progress) => void,
): Promise<{ ending: ExecutionEnding; plan: RunPlan | undefined }> {
  const finished = new Set<string>();
  async function showProgress({ runId, clusters }: RunPlan): Promise<void> {
    const keys = new Set(await store.list(`${runKey(runId)}/`));
    const begun = clusters
      .flatMap(({ name: cluster, scenarios }) => scenarios.map((scenario) => ({ runId, cluster, scenario })))
      .flatMap((trial) => [1, 2].map((attempt) => ({ ...trial, attempt })))
      .filter((id) => keys.has(`${trialKey(id)}/checkpoint.json`) && !finished.has(trialKey(id)));
    for (const event of await pLimit(16).map(begun, (id) => progressOf(store, id).catch(() => undefined))) {
      if (event?.type === 'finished') finished.add(trialKey(event.id));
      if (event) show(event);
    }
  }

  let plan: RunPlan | undefined;
  for (let failures = 0; ; await systemClock.sleep(POLL_MS)) {
    try {
      const ending = await execution.ending();
      plan ??= await findPlan(store, execution);
      if (plan) await showProgress(plan);
      if (ending) return { ending, plan };
      failures = 0;
    } catch (error) {
      if (++failures * POLL_MS > OUTAGE_MS) throw error;
    }
  }
}
