import { Command } from 'commander';
import { oneLine } from '../../base/one-line.ts';
import type { Catalogue } from '../../engine/trial/scenario.ts';
import { type Uninstalled, type UninstallOptions, uninstall } from '../../sweep/uninstall.ts';
import { atTerminal } from '../at-terminal.ts';
import { onlyCluster } from '../options/access.ts';
import { type ClusterOptions, effectiveConfig, repeatable, withClusterOptions } from '../options/cluster.ts';
import { DEFAULT_STORE } from '../options/store.ts';
import { EXIT } from '../output/exit-status.ts';

const HELP = `
It removes what runs left, the namespace seatrial-system with any pull secrets in it, and all that
seatrial rbac printed. Run it as an administrator. The store and a deployed stack are not touched:
take the cluster out of the stack's configuration first.

Examples:
  seatrial uninstall --dry-run
  seatrial uninstall --cluster staging --context staging-admin

Exit status: 0 nothing is left; 2 bad usage or configuration; 3 a run is alive, or something could not be removed.`;

type Options = ClusterOptions & UninstallOptions & { store?: string; json?: boolean };

function describe(cluster: string, { removed, leftovers }: Uninstalled, { dryRun }: Options): string {
  const ending = dryRun ? 'Nothing was changed.' : `Nothing of Seatrial is left in ${cluster}.`;
  return [
    ...removed.map((what) => `${dryRun ? 'Would remove' : 'Removed'} ${what}`),
    ...leftovers.map((what) => `LEFT: ${what}`),
    leftovers.length > 0 && !dryRun ? 'Mend that and uninstall again: whatever must go after it was kept.' : ending,
  ]
    .map(oneLine)
    .join('\n');
}

export function uninstallCommand(catalogue: Catalogue): Command {
  const command = withClusterOptions(new Command('uninstall'));
  return command
    .description('remove every trace of Seatrial from a cluster')
    .option('--store <location>', `where its runs kept their records (default: ${DEFAULT_STORE})`)
    .option('--hook <name=command>', 'as for run; restore-node brings back a removed machine', repeatable)
    .option('--force', 'end runs that are alive')
    .option('--dry-run', 'list what would be removed, and change nothing')
    .option('--json', 'print the outcome as JSON')
    .addHelpText('after', HELP)
    .action(async (options: Options) => {
      const config = await effectiveConfig(options, catalogue);
      const cluster = onlyCluster(config, 'uninstall');
      const outcome = await atTerminal({ catalogue, config, store: options.store }, (dependencies) =>
        uninstall(dependencies, cluster, options),
      );
      const text = options.json
        ? JSON.stringify({ cluster: cluster.name, dryRun: options.dryRun ?? false, ...outcome }, undefined, 2)
        : describe(cluster.name, outcome, options);
      command.configureOutput().writeOut?.(`${text}\n`);
      process.exitCode = outcome.leftovers.length === 0 ? EXIT.fine : EXIT.inconclusive;
    });
}
