import type { Command } from 'commander';
import { UsageError } from '../../base/errors.ts';
import { some } from '../../base/wording.ts';
import type { ClusterConfig, Config } from '../../config/config.ts';
import { configFileOf } from '../../config/load-config.ts';
import { paramProblems } from '../../config/problems.ts';
import { ALLOWANCES } from '../../engine/trial/allowances.ts';
import type { Catalogue } from '../../engine/trial/scenario.ts';
import { accessFor } from '../../rbac/grants.ts';
import { checkParamsAreUsed } from '../../run/plan/select.ts';
import { type ClusterOptions, effectiveConfig, type Purpose, parseSettings, repeatable } from './cluster.ts';

export type AccessOptions = ClusterOptions & { set?: string[] };

/** The options of `run` that decide what a cluster must grant. */
export function withAccessOptions(command: Command): Command {
  return command
    .argument('[scenario...]', 'default: the configured ones, else the default run; and the observers')
    .option('--allow <a,b>', `what may be touched beyond our own pods: ${ALLOWANCES.join(', ')}`, repeatable)
    .option('--nodes <selector>', 'the nodes that may be restarted, drained or removed, or run privileged pods')
    .option('--set <scenario.param=value>', 'a parameter that names something in the cluster; repeatable', repeatable);
}

export function hasConfigFile({ config }: ClusterOptions): boolean {
  return configFileOf(config) !== undefined;
}

/** As `effectiveConfig`, with `--set` laid over each cluster's parameters. */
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
  const covered = config.clusters.flatMap((cluster) => accessFor(catalogue, cluster, names).scenarios);
  checkParamsAreUsed(
    given,
    covered.map(({ name }) => name),
  );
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
