import pLimit from 'p-limit';
import { findCheckpoint } from '../engine/checkpoint.ts';
import { bareResult } from '../engine/judge.ts';
import type { ScenarioResult } from '../engine/result.ts';
import { cleanupOf, retains } from '../engine/retained.ts';
import { namespaceOf, type TrialId } from '../engine/trial.ts';
import { knownIssuesOf } from '../history/built-in-issues.ts';
import { markKnownIssues } from '../history/known-issues.ts';
import { foldAttempts } from '../history/reruns.ts';
import { DamagedDocument } from '../store/documents.ts';
import { judgementKey, readResult, resultKey } from './results.ts';
import type { RunPlan } from './run-plan.ts';
import type { Dependencies } from './task.ts';

export const STORE_CONCURRENCY = 32;

export interface Gathering extends Pick<Dependencies, 'store' | 'config' | 'interrupt'> {
  /** For a trial that never reported its clean-up: what a sweep could not remove, or undefined if none was made. */
  swept?: ((id: TrialId) => string[] | undefined) | undefined;
}

/** For a trial whose execution left no result. A verdict that it had reached still counts. */
async function standIn(
  { store, config, interrupt, swept }: Gathering,
  plan: RunPlan,
  id: TrialId,
): Promise<ScenarioResult | undefined> {
  const [judged, checkpoint] = await Promise.all([readResult(store, judgementKey(id)), findCheckpoint(store, id)]);
  if (!checkpoint && id.attempt > 1) return undefined;
  const unstarted = interrupt?.aborted ? 'the run was interrupted before it started' : 'its execution never started';
  const reason = checkpoint ? 'its execution ended without a result' : unstarted;
  const startedAt = checkpoint?.startedAt ?? Date.parse(plan.startedAt);
  const unreported = [`namespace ${namespaceOf(id)} may remain: clean-up did not report`];
  const leftovers = checkpoint?.touched && !retains(checkpoint) ? (swept?.(id) ?? unreported) : [];
  return {
    ...markKnownIssues(judged ?? bareResult(id, reason, startedAt), knownIssuesOf(config), startedAt),
    cleanup: cleanupOf(checkpoint, leftovers),
    leftovers,
    executionArn: plan.origin === 'aws' ? (checkpoint?.executionId ?? plan.executionId) : undefined,
  };
}

/** One result for each planned scenario, whatever became of its execution. `isWhole` says that each left its own. */
export async function gatherResults(
  gathering: Gathering,
  plan: RunPlan,
): Promise<{ results: ScenarioResult[]; isWhole: boolean }> {
  let isWhole = true;
  const attempt = async (id: TrialId): Promise<ScenarioResult | undefined> => {
    try {
      const own = await readResult(gathering.store, resultKey(id));
      if (own) return own;
      const other = await standIn(gathering, plan, id);
      isWhole &&= other === undefined;
      return other;
    } catch (error) {
      // A store that does not answer is tried again: calling the result unknown could hide a violation.
      if (!(error instanceof DamagedDocument)) throw error;
      const reason = `its result cannot be read: ${error.message}`;
      return { ...bareResult(id, reason, Date.parse(plan.startedAt)), cleanup: 'complete' };
    }
  };
  const planned = plan.clusters.flatMap(({ name, scenarios }) =>
    scenarios.map((scenario) => ({ runId: plan.runId, cluster: name, scenario, attempt: 1 })),
  );
  const results = await pLimit(STORE_CONCURRENCY).map(planned, async (id) => {
    const first = await attempt(id);
    const rerun = first?.verdict === 'failed' ? await attempt({ ...id, attempt: 2 }) : undefined;
    return foldAttempts([first, rerun].filter((each) => each !== undefined));
  });
  return { results, isWhole };
}
