import pLimit from 'p-limit';
import * as z from 'zod';
import { messageOf } from '../base/errors.ts';
import { findCheckpoint } from '../engine/checkpoint.ts';
import { bareResult } from '../engine/judge.ts';
import { foldVerdicts, type ScenarioResult } from '../engine/result.ts';
import { namespaceOf, runIdSchema, type TrialId } from '../engine/trial.ts';
import { foldAttempts } from '../history/reruns.ts';
import { writeDocument } from '../store/documents.ts';
import { judgementKey, readResult, resultKey, runResultKey, standingOfRun } from './results.ts';
import { type RunPlan, readPlan } from './run-plan.ts';
import { type Dependencies, dispatch, task } from './task.ts';

const STORE_CONCURRENCY = 32;

/** For a trial whose execution left no result. A verdict that it had reached still counts. */
async function standIn(
  { store, interrupt }: Dependencies,
  plan: RunPlan,
  id: TrialId,
): Promise<ScenarioResult | undefined> {
  const [judged, checkpoint] = await Promise.all([readResult(store, judgementKey(id)), findCheckpoint(store, id)]);
  if (!checkpoint && id.attempt > 1) return undefined;
  const unstarted = interrupt?.aborted ? 'the run was interrupted before it started' : 'its execution never started';
  const reason = checkpoint ? 'its execution ended without a result' : unstarted;
  const found = judged ?? bareResult(id, reason, checkpoint?.startedAt ?? Date.parse(plan.startedAt));
  const leftovers = checkpoint?.touched ? [`namespace ${namespaceOf(id)} may remain: clean-up did not report`] : [];
  return { ...found, cleanup: leftovers.length === 0 ? 'complete' : 'incomplete', leftovers };
}

async function resultOf(dependencies: Dependencies, plan: RunPlan, first: TrialId): Promise<ScenarioResult> {
  const attempt = async (id: TrialId): Promise<ScenarioResult | undefined> =>
    (await readResult(dependencies.store, resultKey(id))) ?? standIn(dependencies, plan, id);
  const unreadable = (error: unknown): ScenarioResult => ({
    ...bareResult(first, `its result cannot be read: ${messageOf(error)}`, Date.parse(plan.startedAt)),
    cleanup: 'complete',
  });
  const result = await attempt(first).catch(unreadable);
  const rerun = result?.verdict === 'failed' ? await attempt({ ...first, attempt: 2 }).catch(unreadable) : undefined;
  return foldAttempts([result, rerun].filter((each) => each !== undefined));
}

/** Ends a run: one result for each planned scenario, whatever became of its execution. */
const concludeTask = task(z.object({ runId: runIdSchema }), async ({ runId }, dependencies) => {
  const { store } = dependencies;
  const plan = await readPlan(store, runId);
  const planned = plan.clusters.flatMap(({ name, scenarios }) =>
    scenarios.map((scenario) => ({ runId, cluster: name, scenario, attempt: 1 })),
  );
  const results = await pLimit(STORE_CONCURRENCY).map(planned, (id) => resultOf(dependencies, plan, id));
  const verdict = foldVerdicts(results.map((result) => result.verdict));
  await writeDocument(store, runResultKey(runId), { runId, verdict, results });
  return { runId, verdict, result: store.locate(runResultKey(runId)), ...standingOfRun(results, plan) };
});

export const concludeTasks = dispatch({ conclude: concludeTask });
