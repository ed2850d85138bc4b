import type { InvariantResult, ScenarioResult } from '../engine/result.ts';

export const violationsOf = (result: Pick<ScenarioResult, 'invariants'>): InvariantResult[] =>
  result.invariants.filter(({ verdict }) => verdict === 'violated');

export const wasJudged = ({ verdict }: Pick<ScenarioResult, 'verdict'>): boolean =>
  verdict === 'passed' || verdict === 'failed';

/** Whether a second attempt could turn this failure into a flake. The caller adds that the scenario is harmless. */
export function deservesRerun(result: ScenarioResult): boolean {
  const violations = violationsOf(result);
  return (
    result.attempt === 1 &&
    result.attempts === undefined &&
    result.cleanup === 'complete' &&
    violations.length > 0 &&
    violations.every(({ kind, knownIssue }) => kind === 'deadline' && !knownIssue)
  );
}

function fold(earlier: ScenarioResult, later: ScenarioResult): ScenarioResult {
  const missed = violationsOf(earlier);
  if (missed.length === 0) return later;
  if (!wasJudged(later)) {
    return { ...earlier, notes: [...earlier.notes, `The rerun was ${later.verdict}: ${later.reason}`] };
  }
  const again = (id: string): InvariantResult['verdict'] | undefined =>
    later.invariants.find((one) => one.id === id)?.verdict;
  const standing = missed.filter(
    ({ id, kind }) => again(id) !== 'violated' && (kind === 'safety' || again(id) !== 'held'),
  );
  if (later.verdict === 'passed') return standing.length === 0 ? { ...later, flaky: true } : earlier;
  const others = later.invariants.filter(({ id }) => !standing.some((one) => one.id === id));
  return { ...later, invariants: [...standing, ...others] };
}

/** One result for all the attempts, oldest first. Only a missed deadline that then held is forgiven. */
export function foldAttempts(attempts: readonly ScenarioResult[]): ScenarioResult {
  const [first, ...later] = attempts;
  if (!first) throw new RangeError('A result needs at least one attempt');
  if (later.length === 0) return first;
  const deciding = later.reduce(fold, first);
  return {
    ...deciding,
    startedAt: first.startedAt,
    durationMs: attempts.reduce((sum, { durationMs }) => sum + durationMs, 0),
    cleanup: attempts.some(({ cleanup }) => cleanup === 'incomplete') ? 'incomplete' : deciding.cleanup,
    leftovers: [...new Set(attempts.flatMap(({ leftovers }) => leftovers))],
    attempts: [...attempts],
  };
}
