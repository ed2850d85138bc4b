export interface Figure {
  what: string;
  measured: string;
  /** What it is compared with, from the same run. */
  baseline?: string;
  target?: string;
  /** Absent for a figure that has no target. */
  met?: boolean;
}

export const HEADER = '| What | Measured | Baseline | Target | Met |\n| --- | --- | --- | --- | --- |';

/** Prints a row of the table. A missed target fails the benchmark. */
export function report({ what, measured, baseline = '', target = '', met }: Figure): void {
  console.log(`| ${[what, measured, baseline, target, met === undefined ? '' : met ? 'yes' : 'NO'].join(' | ')} |`);
  if (met === false) process.exitCode = 1;
}

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}
