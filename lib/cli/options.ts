import type { Command } from 'commander';
import type * as z from 'zod';
import { UsageError } from '../base/errors.ts';
import { unknownChoice } from '../base/wording.ts';
import { type ClusterConfig, type Config, configSchema, type ParamsByScenario } from '../config/config.ts';
import { labelSelectorSchema } from '../config/label-selector.ts';
import { configFileOf, DEFAULT_CONFIG_FILE, loadConfig } from '../config/load-config.ts';
import { type KnownScenarios, meaningProblems } from '../config/problems.ts';
import { imageSchema } from '../config/values.ts';
import { ALLOWANCES, type Allowance } from '../engine/allowances.ts';
import { HOOKS } from '../providers/provider.ts';
import { findCluster, parseInput } from '../tasks/task.ts';
import { onDemand } from './on-demand.ts';

/** The options that choose clusters and replace what the configuration says of them. */
export interface ClusterOptions {
  config?: string;
  cluster?: string;
  kubeconfig?: string;
  context?: string;
  allow?: string[];
  nodes?: string;
  image?: string;
  hook?: string[];
}

export const repeatable = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export function withClusterOptions(command: Command): Command {
  return command
    .option('--config <file>', `the configuration (default: ${DEFAULT_CONFIG_FILE}, if present)`)
    .option('--cluster <name>', 'only this cluster of the configuration')
    .option('--kubeconfig <file>', 'as for kubectl (default: KUBECONFIG, then ~/.kube/config)')
    .option('--context <name>', 'as for kubectl');
}

function oneOf<T extends string>(what: string, given: string, choices: readonly T[]): T {
  const found = choices.find((choice) => choice === given);
  if (!found) throw new UsageError(unknownChoice(what, given, choices));
  return found;
}

function parseAllowances(lists: string[]): Allowance[] {
  const names = lists.flatMap((list) => list.split(',')).map((name) => name.trim());
  return names.filter(Boolean).map((name) => oneOf('allowance', name, ALLOWANCES));
}

function parseHooks(given: string[]): ClusterConfig['hooks'] {
  const hooks = given.map((hook) => {
    const [, name, command] = /^([^=]+)=(.*\S.*)$/s.exec(hook) ?? [];
    if (!name || !command) throw new UsageError(`--hook takes NAME=COMMAND, not ${JSON.stringify(hook)}`);
    return [oneOf('hook', name, HOOKS), command];
  });
  return Object.fromEntries(hooks);
}

export function parseSettings(given: string[] = []): ParamsByScenario {
  const params = new Map<string, Record<string, string>>();
  for (const setting of given) {
    const [, scenario, param, value] = /^([^.=]+)\.([^=]+)=(.*)$/s.exec(setting) ?? [];
    if (!scenario || !param || value === undefined) {
      throw new UsageError(
        `--set takes SCENARIO.PARAM=VALUE, such as kubelet-pod-cleanup.deadline=90s, not ${JSON.stringify(setting)}`,
      );
    }
    params.set(scenario, { ...params.get(scenario), [param]: value });
  }
  return Object.fromEntries(params);
}

function withOptions(cluster: ClusterConfig, options: ClusterOptions): ClusterConfig {
  const { kubeconfig: path, context, allow, nodes, image, hook = [] } = options;
  const checked = (schema: z.ZodType<string>, value: string | undefined, option: string): string | undefined =>
    value === undefined ? undefined : parseInput(schema, value, option);
  const reach = path === undefined ? { ...cluster.kubeconfig, context } : { path, context };
  return {
    ...cluster,
    ...((path ?? context) !== undefined && { eks: undefined, kubeconfig: reach }),
    allow: allow ? parseAllowances(allow) : cluster.allow,
    nodes: checked(labelSelectorSchema, nodes, '--nodes') ?? cluster.nodes,
    image: checked(imageSchema, image, '--image') ?? cluster.image,
    hooks: { ...cluster.hooks, ...parseHooks(hook) },
  };
}

export async function configIfAny(
  options: { config?: string },
  catalogue: KnownScenarios,
): Promise<Config | undefined> {
  const file = configFileOf(options.config);
  return file === undefined ? undefined : loadConfig(file, catalogue);
}

/** With no file there is one cluster, named after its context unless --cluster names it. */
async function impliedConfig({ cluster, kubeconfig: path, context }: ClusterOptions): Promise<Config> {
  const { loadKubeconfig } = await onDemand.kubeconfig();
  const name = cluster || (await loadKubeconfig({ path, context })).getCurrentContext();
  return configSchema.parse({ clusters: [{ name }] });
}

/** The configuration as the options leave it, with only the chosen clusters. */
export async function effectiveConfig(options: ClusterOptions, catalogue: KnownScenarios): Promise<Config> {
  const base = (await configIfAny(options, catalogue)) ?? (await impliedConfig(options));
  const chosen = options.cluster === undefined ? base.clusters : [findCluster(base, options.cluster)];
  if (chosen.length > 1 && (options.kubeconfig ?? options.context) !== undefined) {
    const names = chosen.map(({ name }) => name).join(', ');
    throw new UsageError(`--kubeconfig and --context reach one cluster; say which with --cluster, one of: ${names}`);
  }
  const config = { ...base, clusters: chosen.map((cluster) => withOptions(cluster, options)) };
  const [problem] = meaningProblems(catalogue, config);
  if (problem) throw new UsageError(problem.message);
  return config;
}
