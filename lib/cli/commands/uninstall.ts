import { Command } from 'commander';
import type { Catalogue } from '../../engine/trial/scenario.ts';
import { describeUninstall } from '../../sweep/output.ts';
import { uninstall } from '../../sweep/uninstall.ts';
import { atTerminal } from '../at-terminal.ts';
import { onlyCluster } from '../options/access.ts';
import { effectiveConfig } from '../options/cluster.ts';
import { EXIT } from '../output/exit-status.ts';
import { print } from '../output/terminal.ts';
import { type SweepFlags, withCleanUpOptions } from './sweep.ts';

const HELP = `
It removes what runs left, the namespace seatrial-system with any pull secrets in it, and all that
seatrial rbac printed. Run it as an administrator. The store and a deployed stack are not touched:
take the cluster out of the stack's configuration first.

Examples:
  seatrial uninstall --dry-run
  seatrial uninstall --cluster staging --context staging-admin

Exit status: 0 nothing is left; 2 bad usage or configuration; 3 a run is alive, or something could not be removed.`;

export function uninstallCommand(catalogue: Catalogue): Command {
  return withCleanUpOptions(new Command('uninstall'), 'end runs that are alive')
    .description('remove everything that Seatrial has in a cluster')
    .addHelpText('after', HELP)
    .action(async (options: SweepFlags, command: Command) => {
      const config = await effectiveConfig(options, catalogue);
      const cluster = onlyCluster(config, 'uninstall');
      const outcome = await atTerminal({ catalogue, config, store: options.store }, (dependencies) =>
        uninstall(dependencies, cluster, options),
      );
      print(command, options.json ? outcome : describeUninstall(outcome));
      process.exitCode = outcome.leftovers.length === 0 ? EXIT.fine : EXIT.inconclusive;
    });
}
