import { Command } from 'commander';
import { oneLine } from '../../base/one-line.ts';
import { shellCommand } from '../../base/shell.ts';
import type { Catalogue } from '../../engine/trial/scenario.ts';
import type { Swept } from '../../sweep/cluster.ts';
import { type Sweep, sweep } from '../../sweep/tasks.ts';
import { atTerminal } from '../at-terminal.ts';
import {
  type ClusterOptions,
  effectiveConfig,
  HOOK_PLACEHOLDER,
  repeatable,
  withClusterOptions,
} from '../options/cluster.ts';
import { DEFAULT_STORE } from '../options/store.ts';
import { EXIT } from '../output/exit-status.ts';

const HELP = `
A run that has ended is swept at once. One that was killed counts as dead 10 minutes after its last sign
of life. To bring back a machine that a dead run removed, sweep with that run's store and hooks.

The disruption lock is kept while a run's hook may be running. Sweep on the machine that started the
hook, which can see whether it has ended. --force frees the lock unless the hook is seen running.

Examples:
  seatrial sweep
  seatrial sweep --force             also runs that still look alive; any that is alive is stopped
  seatrial sweep --dry-run --cluster staging

Exit status: 0 nothing dead is left; 2 bad usage or configuration; 3 something could not be removed or reached,
or a hook may still be running.`;

type SweepOptions = ClusterOptions & { store?: string; force?: boolean; dryRun?: boolean; json?: boolean };

/** For someone who does not wait for clean-up: the sweep that does it after a run with these options. */
export function sweepAdvice({ config, cluster, kubeconfig, context, store, hook = [] }: SweepOptions): string {
  const given = Object.entries({ config, cluster, kubeconfig, context, store });
  // A hook's command may hold a secret, and a sweep runs only this one.
  const restore = hook.some((each) => each.startsWith('restore-node='))
    ? `restore-node=${HOOK_PLACEHOLDER}`
    : undefined;
  const words = [...given, ['hook', restore]].flatMap(([name, value]) =>
    value === undefined ? [] : [`--${name}`, value],
  );
  const command = shellCommand(['seatrial', 'sweep', '--force', ...words]);
  return `Exiting without clean-up. To remove what is left: ${command}`;
}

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
  return [
    `  ${namespace}${what && ` (${what})`} ${STATES[state]}`,
    ...[...leftovers, ...notes].map((line) => `    ${line}`),
  ];
}

function describe({ clusters, concluded }: Sweep): string {
  const lines = clusters.flatMap(({ cluster, runs, error }) => {
    if (error) return [`${cluster}: not swept: ${error}`];
    return runs.length === 0 ? [`${cluster}: nothing to clean up`] : [`${cluster}:`, ...runs.flatMap(runLines)];
  });
  return [...lines, ...concluded.map((runId) => `Run ${runId} was dead, and now has its result.`)]
    .map(oneLine)
    .join('\n');
}

async function run(catalogue: Catalogue, options: SweepOptions): Promise<void> {
  const config = await effectiveConfig(options, undefined);
  const swept = await atTerminal({ catalogue, config, store: options.store }, (dependencies) =>
    sweep(dependencies, options),
  );
  console.log(options.json ? JSON.stringify(swept, undefined, 2) : describe(swept));
  const isLeft = ({ state }: Swept): boolean => state === 'stuck' || state === 'hook-running';
  const isClean = swept.clusters.every(({ error, runs }) => !error && !runs.some(isLeft));
  process.exitCode = isClean ? EXIT.fine : EXIT.inconclusive;
}

export function sweepCommand(catalogue: Catalogue): Command {
  return withClusterOptions(new Command('sweep'))
    .description('remove what dead runs left in your clusters')
    .option('--store <location>', `where those runs kept their records (default: ${DEFAULT_STORE})`)
    .option('--hook <name=command>', 'as for run; restore-node brings back a removed machine', repeatable)
    .option('--force', 'do not wait for their expiry')
    .option('--dry-run', 'list what would be removed, and change nothing')
    .option('--json', 'print the outcome as JSON')
    .addHelpText('after', HELP)
    .action((options: SweepOptions) => run(catalogue, options));
}
