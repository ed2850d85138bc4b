import type { Moment } from '../../timeline/entries.ts';

export type Point<T> = Moment & { value: T };
/** A value over time, in the order seen. */
export type Series<T> = Point<T>[];

export function extend<T>(series: Series<T>, { notBefore, at }: Moment, value: T): void {
  const last = series.at(-1)?.value;
  if (last !== value && JSON.stringify(last) !== JSON.stringify(value)) series.push({ notBefore, at, value });
}

/** The index of the last point that had been seen by then, or -1. */
export function indexAt(series: readonly Moment[], time: number): number {
  let [next, end] = [0, series.length];
  while (next < end) {
    const middle = (next + end) >> 1;
    if ((series[middle]?.at ?? 0) <= time) next = middle + 1;
    else end = middle;
  }
  return next - 1;
}

export const valueAt = <T>(series: Series<T>, time: number): T | undefined => series[indexAt(series, time)]?.value;

/** Each value that may have been in force at some time between the bounds, and when it ended. */
export function during<T>(series: Series<T>, { notBefore, at }: Moment): (Point<T> & { until?: Moment | undefined })[] {
  const found = [];
  for (let index = Math.max(0, indexAt(series, notBefore)); ; index++) {
    const point = series[index];
    if (!point || point.notBefore > at) return found;
    found.push({ ...point, until: series[index + 1] });
  }
}
