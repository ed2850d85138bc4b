export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (index: number): number => sorted[index] ?? Number.NaN;
  return (at(Math.floor((sorted.length - 1) / 2)) + at(Math.floor(sorted.length / 2))) / 2;
}

/** The median absolute deviation, scaled to equal the standard deviation of normal data. Outliers barely move it. */
export function robustDeviation(values: readonly number[]): number {
  const centre = median(values);
  return 1.4826 * median(values.map((value) => Math.abs(value - centre)));
}

function logChoose(n: number, k: number): number {
  let sum = 0;
  for (let i = 1; i <= k; i++) sum += Math.log((n - k + i) / i);
  return sum;
}

export interface Proportion {
  hits: number;
  of: number;
}

/** Fisher's exact test, one-sided: the chance that `recent` has this many of all the hits, or more, if the rate is one. */
export function fisherExact(recent: Proportion, earlier: Proportion): number {
  const hits = recent.hits + earlier.hits;
  const ways = logChoose(recent.of + earlier.of, hits);
  let chance = 0;
  for (let k = recent.hits; k <= Math.min(hits, recent.of); k++) {
    chance += Math.exp(logChoose(recent.of, k) + logChoose(earlier.of, hits - k) - ways);
  }
  return Math.min(1, chance);
}
