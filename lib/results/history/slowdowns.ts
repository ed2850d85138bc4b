import { formatDuration } from '../../base/duration.ts';
import type { Pace } from './history-format.ts';
import type { Observation } from './problems.ts';
import { median, robustDeviation } from './statistics.ts';

export const MAX_TIMINGS = 32;
export const PACE_WINDOW = 3;
const MIN_BASELINE = 7;
const FULL_BASELINE = 30;
const MIN_FACTOR = 1.5;
const DEVIATIONS = 3;
const HEADROOM = 1.2;
/** Below this, a difference says more about the network and our own polling than about the cluster. */
const MIN_DIFFERENCE_MS = 500;

function withBaseline(pace: Pace, baseline: number[]): Pace {
  if (baseline.length < MIN_BASELINE) return { ...pace, baseline };
  const spread = robustDeviation(baseline.map((ms) => Math.log(Math.max(ms, 1))));
  const ms = median(baseline);
  // Kubelets work in one-second rounds, so a timing can have two usual values, and the deviation sees only the commoner.
  const seenTwice = baseline.toSorted((a, b) => b - a)[1] ?? ms;
  const factor = Math.max(MIN_FACTOR, Math.exp(DEVIATIONS * spread), (HEADROOM * seenTwice) / Math.max(ms, 1));
  return { ...pace, baseline, usual: { ms, factor } };
}

function learn(before: Pace, ms: number): Pace {
  const pace = { ...before, recent: [...before.recent.slice(1 - MIN_BASELINE), ms] };
  const { usual, baseline, recent, slowMs } = pace;
  // A lasting improvement is the new standard, or losing it again would go unnoticed.
  if (usual && recent.every((one) => one * usual.factor < usual.ms)) return withBaseline(pace, recent);
  // A duration joins the baseline only once it has left the window that is being judged.
  const judged = recent.at(-1 - PACE_WINDOW);
  if (judged === undefined || slowMs !== undefined || baseline.length >= FULL_BASELINE) return pace;
  return withBaseline(pace, [...baseline, judged]);
}

function judge(pace: Pace): { pace: Pace; observation?: Observation } {
  const { usual, slowMs } = pace;
  if (!usual) return { pace };
  const now = median(pace.recent.slice(-PACE_WINDOW));
  const exceeds = (ms: number, factor: number): boolean => now > ms * factor && now - ms >= MIN_DIFFERENCE_MS;
  const found = (state: Observation['state'], level: number | undefined): { pace: Pace; observation: Observation } => ({
    pace: { ...pace, slowMs: level },
    observation: {
      kind: 'slower',
      subject: pace.name,
      state,
      detail: `takes ${formatDuration(now)}; it used to take ${formatDuration(usual.ms)}`,
    },
  });
  if (exceeds(slowMs ?? usual.ms, usual.factor)) return found('worse', now);
  if (slowMs === undefined) return { pace };
  // It must come half of the way back, so that a duration near the limit does not come and go.
  return now > usual.ms * Math.sqrt(usual.factor) ? found('present', slowMs) : found('absent', undefined);
}

/** Adds one run's timings to what is known of each, and finds those that became slow, or fast again. */
export function trackPaces(
  before: Pace[],
  timings: Record<string, number>,
): { paces: Pace[]; observations: Observation[] } {
  const judged = Object.entries(timings).map(([name, ms]) =>
    judge(learn(before.find((pace) => pace.name === name) ?? { name, baseline: [], recent: [] }, ms)),
  );
  const unseen = before.filter(({ name }) => !Object.hasOwn(timings, name));
  return {
    paces: [...judged.map(({ pace }) => pace), ...unseen].slice(0, MAX_TIMINGS),
    observations: judged.flatMap(({ observation }) => observation ?? []),
  };
}
