import type { Mark } from './entries.ts';

/* A trial that repeats a disruption, such as on each node of a pool, keeps each instance's marks apart by a prefix. */

export function markIn<T>(instance: string | undefined, mark: Mark<T>): Mark<T> {
  return instance === undefined ? mark : { name: `[${instance}] ${mark.name}` };
}

/** In the order of their first marks. */
export function instancesAmong(marks: readonly string[]): string[] {
  return [...new Set(marks.flatMap((name) => /^\[(.*?)\] /.exec(name)?.[1] ?? []))];
}
