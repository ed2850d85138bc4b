import {
  doubtAbout,
  hasNewViolation,
  isQuiet,
  newViolationsOf,
  type ScenarioResult,
  scenarioResultSchema,
} from '../../engine/judging/result.ts';
import { runKey, type TrialId, trialKey } from '../../engine/trial/trial.ts';
import { readDocument } from '../../store/documents.ts';
import type { Store } from '../../store/store.ts';

export const runResultKey = (runId: string): string => `${runKey(runId)}/result.json`;
/** The verdict before clean-up. It is kept apart so that a result always says how clean-up went. */
export const judgementKey = (id: TrialId): string => `${trialKey(id)}/judgement.json`;

export function readResult(store: Store, key: string): Promise<ScenarioResult | undefined> {
  return readDocument(store, key, scenarioResultSchema);
}

/** What a caller should make of some results: the exit status, and whether the execution is red. */
export interface Standing {
  standing: 'fine' | 'violated' | 'inconclusive';
  cause: string;
}

const MOST_CAUSES = 10;

function causeOf(results: ScenarioResult[], why: (result: ScenarioResult) => string): string {
  const lines = results
    .slice(0, MOST_CAUSES)
    .map((each) => `${each.scenario} on ${each.cluster}: ${why(each).slice(0, 500)}`);
  return [...lines, ...(results.length > MOST_CAUSES ? [`and ${results.length - MOST_CAUSES} more`] : [])].join('\n');
}

function newViolation(result: ScenarioResult): string {
  const [violation] = newViolationsOf(result);
  return `${violation?.id}: ${violation?.message}`;
}

export function standingOf(results: ScenarioResult[], { named }: { named: boolean }): Standing {
  const violated = results.filter(hasNewViolation);
  if (violated.length > 0) return { standing: 'violated', cause: causeOf(violated, newViolation) };
  const doubtful = results.filter((result) => doubtAbout(result, named) !== undefined);
  if (doubtful.length === 0) return { standing: 'fine', cause: '' };
  return { standing: 'inconclusive', cause: causeOf(doubtful, (result) => doubtAbout(result, named) ?? '') };
}

/** As `standingOf`, for a whole run, in which it is also a fault that nothing ran. */
export function standingOfRun(results: ScenarioResult[], plan: { named: boolean }): Standing {
  const standing = standingOf(results, plan);
  const nothingRan = results.every(({ verdict }) => verdict === 'skipped') && !isQuiet(results);
  return standing.standing === 'fine' && nothingRan ? { standing: 'inconclusive', cause: 'nothing ran' } : standing;
}
