import type { Command } from 'commander';
import { UsageError } from '../../base/errors.ts';
import { some } from '../../base/wording.ts';
import type { ClusterConfig, Config } from '../../config/config.ts';
import { paramProblems } from '../../config/problems.ts';
import type { Catalogue } from '../../engine/trial/scenario.ts';
import { accessFor } from '../../rbac/grants.ts';
import { checkParamsAreUsed } from '../../run/plan/select.ts';
import { type ClusterOptions, effectiveConfig, type Purpose, parseSettings } from './cluster.ts';
import { FLAGS, repeatable } from './flags.ts';

export type AccessOptions = ClusterOptions & { set?: string[] };

/** The options of `run` that decide what a cluster must grant. */
export function withAccessOptions(command: Command): Command {
  return command
    .argument('[scenario...]', 'default: the configured ones, else the default run; and the observers')
    .option(...FLAGS.allow)
    .option(...FLAGS.nodes)
    .option('--set <scenario.param=value>', 'a parameter that names something in the cluster; repeatable', repeatable);
}

/** As `effectiveConfig`, with `--set` applied to each cluster's parameters. */
export async function accessConfig(
  options: AccessOptions,
  catalogue: Catalogue,
  names: string[],
  purpose: Purpose,
): Promise<Config> {
  const given = parseSettings(options.set);
  const [problem] = paramProblems(catalogue, given);
  if (problem) throw new UsageError(problem.message);
  const config = await effectiveConfig(options, catalogue, purpose);
  const covered = config.clusters
    .flatMap((each) => accessFor(catalogue, each, names).scenarios)
    .map(({ name }) => name);
  checkParamsAreUsed(given, covered);
  const clusters = config.clusters.map((cluster) => {
    const set = Object.entries(given).map(([name, values]) => [name, { ...cluster.params[name], ...values }]);
    return { ...cluster, params: { ...cluster.params, ...Object.fromEntries(set) } };
  });
  return { ...config, clusters };
}

export function onlyCluster({ clusters }: Config, command: string): ClusterConfig {
  const [cluster, other] = clusters;
  if (cluster && !other) return cluster;
  const names = clusters.map(({ name }) => name);
  throw new UsageError(`${command} is for one cluster; say which with --cluster, one of: ${some(names, 30)}`);
}
