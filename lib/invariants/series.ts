import type { Moment } from '../timeline/entries.ts';

/** A number over time, in the order seen. */
export type Series = (Moment & { value: number })[];

/** Two watches keep no order between them: an effect on a pod can arrive a little before its cause. */
const SKEW_MS = 2000;

export function extend(series: Series, { notBefore, at }: Moment, value: number): void {
  if (series.at(-1)?.value !== value) series.push({ notBefore, at, value });
}

/** The lowest that it may have been when something was seen on another watch. Zero before it began. */
export function lowestAround(series: Series, { notBefore, at }: Moment): number {
  let [next, end] = [0, series.length];
  while (next < end) {
    const middle = (next + end) >> 1;
    if ((series[middle]?.at ?? 0) <= notBefore) next = middle + 1;
    else end = middle;
  }
  let lowest = series[next - 1]?.value ?? 0;
  for (let point = series[next]; point && point.notBefore <= at + SKEW_MS; point = series[++next]) {
    lowest = Math.min(lowest, point.value);
  }
  return lowest;
}
