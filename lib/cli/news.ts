import type { Alert } from '../alerts/alert.ts';
import { oneLine } from '../base/one-line.ts';
import { shellCommand } from '../base/shell.ts';
import type { TrialId } from '../engine/trial.ts';
import type { Store } from '../store/store.ts';
import { alertsOfRun } from '../tasks/conclude-run.ts';

/** The words of the command that runs one scenario on one cluster again. */
export type Again = (what: Pick<TrialId, 'scenario' | 'cluster'>) => string[];

/** The options without which the same scenario would run elsewhere, otherwise, or not at all. */
const REPEATED = ['config', 'kubeconfig', 'context', 'kubernetes', 'allow', 'nodes', 'image', 'hook', 'set', 'store'];

/** From the options as they were typed. */
export function againWith(command: 'run' | 'demo', options: object): Again {
  const given = Object.entries(options).filter(([name]) => REPEATED.includes(name));
  const words = given.flatMap(([name, values]) => [values].flat().flatMap((value) => [`--${name}`, String(value)]));
  return ({ scenario, cluster }) => [
    ...['seatrial', command, scenario],
    ...(command === 'run' ? ['--cluster', cluster] : []),
    ...words,
  ];
}

const MOST_ITEMS = 5;

/** The summary above it has the evidence for what is wrong now; only what history adds to that is spelt out. */
function alertLines({ status, severity, title, items }: Alert, again: Again | undefined): string[] {
  const details = items.slice(0, MOST_ITEMS).flatMap((item) => {
    const command = again ? shellCommand(again(item)) : item.reproduce;
    const isFailure = status === 'firing' && severity === 'error';
    return [...(severity === 'notice' ? item.lines : []), ...(isFailure && command ? [`reproduce: ${command}`] : [])];
  });
  return [title, ...details.map((line) => `  ${line}`)];
}

/** A run's alerts for a terminal, as a paragraph to follow its summary. Empty when nothing is new. */
export async function newsOf(store: Store, runId: string, again?: Again): Promise<string> {
  const lines = ((await alertsOfRun(store, runId)) ?? []).flatMap((alert) => alertLines(alert, again));
  return lines.length === 0
    ? ''
    : `\nNews since earlier runs:\n${lines.map((line) => `  ${oneLine(line)}\n`).join('')}`;
}
