import { groupBy } from '../../base/group-by.ts';
import {
  firstUnknown,
  hasNewViolation,
  type InvariantResult,
  type ScenarioResult,
} from '../../engine/judging/result.ts';
import type { History, OpenProblem } from './history-format.ts';
import type { Observation } from './problems.ts';
import { wasJudged } from './reruns.ts';
import { workloadObservations } from './workload-problems.ts';

/** Why the run is inconclusive, if it is. A known issue makes the verdict `failed`, and must not hide that. */
export function inconclusiveReason(result: ScenarioResult): string | undefined {
  if (result.verdict === 'inconclusive') return result.reason;
  if (result.verdict !== 'failed' || hasNewViolation(result)) return undefined;
  return firstUnknown(result)?.reason;
}

function wholeInvariant(result: ScenarioResult, { id, verdict, message, knownIssue }: InvariantResult): Observation[] {
  // The canary judges each upgrade once, so each of its violations is new.
  const state = result.cleanup === 'retained' ? 'worse' : 'present';
  const about = { kind: 'violation', subject: id, detail: message } as const;
  if (verdict === 'violated') return [{ state, knownIssue: knownIssue?.reason, remind: true, ...about }];
  // In a run that did not finish, an invariant may have held only because nothing tested it.
  return verdict === 'held' && wasJudged(result) ? [{ state: 'absent', ...about }] : [];
}

function violations(result: ScenarioResult, problems: OpenProblem[]): Observation[] {
  const open = groupBy(
    problems.filter(({ kind }) => kind === 'violation'),
    ({ subject }) => subject,
  );
  const invariants = new Map(result.invariants.map((invariant) => [invariant.id, invariant]));
  return [...new Set([...invariants.keys(), ...open.keys()])].flatMap((id) => {
    const [invariant, own = []] = [invariants.get(id), open.get(id)];
    const isByWorkload =
      invariant?.verdict === 'violated'
        ? invariant.findings?.length
        : (result.workloads ?? invariant?.unjudged ?? own.some(({ workload, group }) => workload ?? group));
    if (isByWorkload) return workloadObservations(result, id, own);
    return invariant ? wholeInvariant(result, invariant) : [];
  });
}

function unjudged(result: ScenarioResult, hasRun: boolean): Observation[] {
  const about = { kind: 'unjudged', subject: '' } as const;
  const reason = inconclusiveReason(result);
  if (reason !== undefined) return [{ state: 'present', detail: `inconclusive: ${reason}`, remind: true, ...about }];
  if (wasJudged(result)) return [{ state: 'absent', detail: `The run ${result.verdict}.`, ...about }];
  if (result.quiet) return [{ state: 'absent', detail: `The run had nothing to judge: ${result.reason}.`, ...about }];
  return hasRun && !result.paused ? [{ state: 'present', detail: `skipped: ${result.reason}`, ...about }] : [];
}

function leftovers(result: ScenarioResult): Observation[] {
  const about = { kind: 'leftovers', subject: '' } as const;
  if (result.cleanup === 'incomplete') {
    const detail = `left behind: ${result.leftovers.join('; ') || 'not known'}`;
    return [{ state: 'present', detail, remind: true, ...about }];
  }
  // A run that was skipped, or never reached the cluster, had nothing to clean up.
  const cleaned =
    wasJudged(result) || result.quiet || (result.verdict === 'inconclusive' && result.fingerprint !== undefined);
  return cleaned ? [{ state: 'absent', detail: 'A later run cleaned up completely.', ...about }] : [];
}

/** What a result shows on its own, with no statistics. */
export function verdictObservations(result: ScenarioResult, { hasRun, problems }: History): Observation[] {
  return [...violations(result, problems), ...unjudged(result, hasRun), ...leftovers(result)];
}
