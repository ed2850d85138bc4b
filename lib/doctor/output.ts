import type { Colors } from 'picocolors/types.js';
import { oneLine } from '../base/one-line.ts';
import { plural } from '../base/wording.ts';
import type { Diagnosis, DoctorFinding } from './findings.ts';

function linesOf({ check, status, message, remedy }: DoctorFinding, colours: Colors): string[] {
  const paint = { ok: colours.green, warning: colours.yellow, problem: colours.red, unchecked: colours.dim }[status];
  const mark = (status === 'problem' ? 'PROBLEM' : status).padEnd(10);
  const line = `  ${paint(mark)}${oneLine(check).padEnd(13)}${oneLine(message)}`;
  return remedy ? [line, `${' '.repeat(25)}${colours.bold(oneLine(remedy))}`] : [line];
}

export function describeDiagnosis({ healthy, clusters, store }: Diagnosis, colours: Colors): string {
  const all = [store, ...clusters.flatMap(({ findings }) => findings)];
  const count = (status: DoctorFinding['status']): string =>
    plural(all.filter((each) => each.status === status).length, status);
  return [
    ...clusters.flatMap(({ name, findings }) => [
      oneLine(name),
      ...findings.flatMap((each) => linesOf(each, colours)),
      '',
    ]),
    ...linesOf(store, colours),
    '',
    `${healthy ? 'Ready' : 'Not ready'} to run: ${count('problem')}, ${count('warning')}.`,
  ].join('\n');
}
