import { oneLine } from '../base/one-line.ts';
import type { Swept } from './cluster.ts';
import type { Sweep } from './tasks.ts';
import type { Uninstalled } from './uninstall.ts';

const STATES: Record<Swept['state'], string> = {
  alive: 'left alone: its run is alive (--force removes it anyway)',
  retained: 'left alone: it stays between runs (--force removes it anyway)',
  dead: 'would be removed',
  restoring: 'is still being restored',
  'hook-running': 'keeps the disruption lock',
  removed: 'removed',
  stuck: 'COULD NOT BE REMOVED',
};

function runLines({ namespace, scenario, cordons, state, leftovers, notes = [] }: Swept): string[] {
  const what = [scenario, ...cordons.map((node) => `cordon on ${node}`)].filter(Boolean).join(', ');
  const details = [...leftovers, ...notes].map((line) => `    ${line}`);
  return [`  ${namespace}${what && ` (${what})`} ${STATES[state]}`, ...details];
}

export function describeSweep({ clusters, concluded }: Sweep): string {
  const lines = clusters.flatMap(({ cluster, runs, error }) => {
    if (error) return [`${cluster}: not swept: ${error}`];
    return runs.length === 0 ? [`${cluster}: nothing to clean up`] : [`${cluster}:`, ...runs.flatMap(runLines)];
  });
  lines.push(...concluded.map((runId) => `Run ${runId} had died. Its result is now stored.`));
  return lines.map(oneLine).join('\n');
}

export function isClean({ clusters }: Sweep): boolean {
  const isLeft = ({ state }: Swept): boolean => state === 'stuck' || state === 'hook-running';
  return clusters.every(({ error, runs }) => !error && !runs.some(isLeft));
}

export function describeUninstall({ cluster, dryRun, removed, leftovers }: Uninstalled): string {
  const ending = dryRun ? 'Nothing was changed.' : `Seatrial is uninstalled from ${cluster}.`;
  const lines = [
    ...removed.map((what) => `${dryRun ? 'Would remove' : 'Removed'} ${what}`),
    ...leftovers.map((what) => `LEFT: ${what}`),
    leftovers.length > 0 && !dryRun ? 'Fix that and run uninstall again: the later steps were skipped.' : ending,
  ];
  return lines.map(oneLine).join('\n');
}
