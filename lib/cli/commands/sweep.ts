import { Command } from 'commander';
import type { Catalogue } from '../../engine/trial/scenario.ts';
import { describeSweep, isClean } from '../../sweep/output.ts';
import { sweep } from '../../sweep/tasks.ts';
import { atTerminal } from '../at-terminal.ts';
import { type ClusterOptions, effectiveConfig, withClusterOptions } from '../options/cluster.ts';
import { FLAGS, repeatable } from '../options/flags.ts';
import { EXIT } from '../output/exit-status.ts';
import { print } from '../output/terminal.ts';

const HELP = `
A run that has ended is swept at once. One that was killed counts as dead 10 minutes after its last
heartbeat. To bring back a machine that a dead run removed, sweep with that run's store and hooks.

The disruption lock is kept while a run's hook may be running. Sweep on the machine that started the
hook, which can see whether it has ended. --force frees the lock unless the hook is seen running.

Examples:
  seatrial sweep
  seatrial sweep --force             also runs that still look alive; any that is alive is stopped
  seatrial sweep --dry-run --cluster staging

Exit status: 0 no dead run has leftovers; 2 bad usage or configuration; 3 something could not be removed or reached,
or a hook may still be running.`;

export type SweepFlags = ClusterOptions & { force?: boolean; dryRun?: boolean; json?: boolean };

export function withCleanUpOptions(command: Command, force: string): Command {
  return withClusterOptions(command)
    .option(...FLAGS.store)
    .option('--hook <name=command>', 'as for run; restore-node brings back a removed machine', repeatable)
    .option('--force', force)
    .option('--dry-run', 'list what would be removed, and change nothing')
    .option('--json', 'print the outcome as JSON');
}

export function sweepCommand(catalogue: Catalogue): Command {
  return withCleanUpOptions(new Command('sweep'), 'also remove runs that still look alive')
    .description('remove what dead runs left in your clusters')
    .addHelpText('after', HELP)
    .action(async (options: SweepFlags, command: Command) => {
      const config = await effectiveConfig(options, undefined);
      const swept = await atTerminal({ catalogue, config, store: options.store }, (each) => sweep(each, options));
      print(command, options.json ? swept : describeSweep(swept));
      process.exitCode = isClean(swept) ? EXIT.fine : EXIT.inconclusive;
    });
}
