import { Command } from 'commander';
import { configFileOf } from '../../config/load-config.ts';
import type { Catalogue } from '../../engine/trial/scenario.ts';
import { accessFor } from '../../rbac/grants.ts';
import { manifestsOf } from '../../rbac/manifests.ts';
import { type SubjectOptions, subjectsOf } from '../../rbac/subjects.ts';
import { type AccessOptions, accessConfig, onlyCluster, withAccessOptions } from '../options/access.ts';
import { FLAGS, repeatable } from '../options/flags.ts';

const HELP = `
Examples:
  seatrial rbac | kubectl apply -f -
  seatrial rbac --cluster staging > seatrial-access.yaml
  seatrial rbac --allow kubelet-api,remove-node --nodes pool=canary --service-account seatrial-system/seatrial

It contacts no cluster. The policy confines whoever is named, so name an identity that only Seatrial uses.
The policy needs Kubernetes 1.30 or later; the comments in the output say what each allowance really grants.`;

async function rbac(catalogue: Catalogue, names: string[], options: AccessOptions & SubjectOptions): Promise<string> {
  const subjects = subjectsOf(options);
  // A cluster with no name would be given that of a kubeconfig's context, and there may be no kubeconfig.
  const named = configFileOf(options.config) === undefined ? { cluster: 'any', ...options } : options;
  const cluster = onlyCluster(await accessConfig(named, catalogue, names, 'none'), 'rbac');
  return manifestsOf(accessFor(catalogue, cluster, names), subjects);
}

export function rbacCommand(catalogue: Catalogue): Command {
  const command = new Command('rbac')
    .description('print the least-privilege RBAC and the admission policy for these scenarios')
    .option(...FLAGS.config)
    .option('--cluster <name>', 'this cluster of the configuration');
  return withAccessOptions(command)
    .option('--group <name>', 'grant it to this group; repeatable (default: seatrial)', repeatable)
    .option('--user <name>', 'grant it to this user; repeatable', repeatable)
    .option('--service-account <namespace/name>', 'grant it to this account, created if in seatrial-system', repeatable)
    .addHelpText('after', HELP)
    .action(async (names: string[], options: AccessOptions & SubjectOptions) => {
      command.configureOutput().writeOut?.(await rbac(catalogue, names, options));
    });
}
