import type { Proportion } from '../../base/statistics.ts';
import { fisherExact } from '../../base/statistics.ts';
import type { HistoryEntry, OpenProblem } from './history-format.ts';
import type { Observation } from './problems.ts';
import { wasJudged } from './reruns.ts';

export const FLAKE_WINDOW = 14;
const MIN_FLAKES = 3;
const SIGNIFICANCE = 0.01;

function judge(invariant: string, entries: HistoryEntry[], isOpen: boolean): Observation[] {
  const runs = entries.filter((entry) => wasJudged(entry) && !entry.violated?.includes(invariant));
  const tally = (some: HistoryEntry[]): Proportion => ({
    hits: some.filter(({ flaked }) => flaked?.includes(invariant)).length,
    of: some.length,
  });
  const recent = tally(runs.slice(-FLAKE_WINDOW));
  const earlier = tally(runs.slice(0, -FLAKE_WINDOW));
  const detail = `needed a rerun in ${recent.hits} of the last ${recent.of} runs, and in ${earlier.hits} of the ${earlier.of} before`;
  const about = { kind: 'flaky', subject: invariant, detail } as const;
  if (isOpen) return [{ ...about, state: recent.hits === 0 ? 'absent' : 'present' }];
  return recent.hits >= MIN_FLAKES && fisherExact(recent, earlier) < SIGNIFICANCE
    ? [{ ...about, state: 'present' }]
    : [];
}

/** `entries` includes `latest`. */
export function flakeObservations(
  entries: HistoryEntry[],
  latest: HistoryEntry,
  problems: OpenProblem[],
): Observation[] {
  const open = problems.filter(({ kind }) => kind === 'flaky').map(({ subject }) => subject);
  return [...new Set([...open, ...(latest.flaked ?? [])])].flatMap((id) => judge(id, entries, open.includes(id)));
}
