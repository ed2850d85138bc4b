import { formatDuration } from '../../base/duration.ts';
import { median, robustDeviation } from '../../base/statistics.ts';
import type { TimingHistory } from './history-format.ts';
import type { Observation } from './problems.ts';

export const MAX_TIMINGS = 32;
export const TIMING_WINDOW = 3;
const MIN_BASELINE = 7;
const FULL_BASELINE = 30;
const MIN_FACTOR = 1.5;
const DEVIATIONS = 3;
const HEADROOM = 1.2;
/** Below this, a difference says more about the network and our own polling than about the cluster. */
const MIN_DIFFERENCE_MS = 500;

function withBaseline(timing: TimingHistory, baseline: number[]): TimingHistory {
  if (baseline.length < MIN_BASELINE) return { ...timing, baseline };
  const spread = robustDeviation(baseline.map((ms) => Math.log(Math.max(ms, 1))));
  const ms = median(baseline);
  // Kubelets work in one-second rounds, so a timing can have two usual values, and the deviation sees only the commoner.
  const seenTwice = baseline.toSorted((a, b) => b - a)[1] ?? ms;
  const factor = Math.max(MIN_FACTOR, Math.exp(DEVIATIONS * spread), (HEADROOM * seenTwice) / Math.max(ms, 1));
  return { ...timing, baseline, usual: { ms, factor } };
}

function learn(before: TimingHistory, ms: number): TimingHistory {
  const timing = { ...before, recent: [...before.recent.slice(1 - MIN_BASELINE), ms] };
  const { usual, baseline, recent, slowMs } = timing;
  // A lasting improvement becomes the new baseline, or losing it again would go unnoticed.
  if (usual && recent.every((one) => one * usual.factor < usual.ms)) return withBaseline(timing, recent);
  // A duration joins the baseline only once it has left the window that is being judged.
  const judged = recent.at(-1 - TIMING_WINDOW);
  if (judged === undefined || slowMs !== undefined || baseline.length >= FULL_BASELINE) return timing;
  return withBaseline(timing, [...baseline, judged]);
}

interface Judged {
  timing: TimingHistory;
  observation?: Observation;
}

function judge(timing: TimingHistory): Judged {
  const { name, usual, slowMs } = timing;
  if (!usual) return { timing };
  const now = median(timing.recent.slice(-TIMING_WINDOW));
  const detail = (): string => `takes ${formatDuration(now)}; it used to take ${formatDuration(usual.ms)}`;
  const found = (state: Observation['state'], level: number | undefined): Judged => ({
    timing: { ...timing, slowMs: level },
    observation: { kind: 'slower', subject: name, state, detail: detail() },
  });
  const reference = slowMs ?? usual.ms;
  if (now > reference * usual.factor && now - reference >= MIN_DIFFERENCE_MS) return found('worse', now);
  if (slowMs === undefined) return { timing };
  // It must come half of the way back, so that a duration near the limit does not come and go.
  return now > usual.ms * Math.sqrt(usual.factor) ? found('present', slowMs) : found('absent', undefined);
}

/** Adds one run's timings to what is known of each, and finds those that became slow, or fast again. */
export function trackTimings(
  before: TimingHistory[],
  timings: Record<string, number>,
): { paces: TimingHistory[]; observations: Observation[] } {
  const judged = Object.entries(timings).map(([name, ms]) =>
    judge(learn(before.find((timing) => timing.name === name) ?? { name, baseline: [], recent: [] }, ms)),
  );
  const unseen = before.filter(({ name }) => !Object.hasOwn(timings, name));
  return {
    paces: [...judged.map(({ timing }) => timing), ...unseen].slice(0, MAX_TIMINGS),
    observations: judged.flatMap(({ observation }) => observation ?? []),
  };
}
