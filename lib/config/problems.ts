import * as z from 'zod';
import { MINUTE, parseDuration } from '../base/duration.ts';
import { messageOf } from '../base/errors.ts';
import { unknownChoice } from '../base/wording.ts';
import { NODE_ALLOWANCES } from '../engine/allowances.ts';
import { parseParam } from '../engine/params.ts';
import { type Catalogue, defaultParams } from '../engine/scenario.ts';
import { type Cadence, daysOf } from './cadence.ts';
import type { ClusterConfig, Config, ParamsByScenario } from './config.ts';
import { providerProblems } from './providers-config.ts';

export interface Problem {
  path: PropertyKey[];
  message: string;
}

/** Undefined for a command that must work whatever the configuration says of scenarios. That is then not checked. */
export type KnownScenarios = Catalogue | undefined;

const NOUNS: Record<string, string> = {
  array: 'a list',
  object: 'a mapping',
  record: 'a mapping',
  string: 'text',
  int: 'a whole number',
  boolean: 'true or false',
};

/** For a single value where something else belongs. */
const HINTS: Record<string, string> = {
  array: ', as in [a, b]',
  string: ': put it in quotes',
  number: ', with no quotes or unit',
};

/** Words zod's findings for a person, with the nearest valid choice. Pass it to `parse` as `error`. */
export const inPlainWords: z.core.$ZodErrorMap = (issue) => {
  if (issue.code === 'unrecognized_keys' && issue.inst instanceof z.ZodObject) {
    return unknownChoice('key', issue.keys[0] ?? '', Object.keys(issue.inst.shape));
  }
  if (issue.code === 'invalid_value') return unknownChoice('value', String(issue.input), issue.values.map(String));
  if (issue.code === 'invalid_key') return issue.issues[0]?.message.replace('unknown value', 'unknown key');
  if (issue.code === 'too_small' && issue.origin === 'number') return `must be at least ${issue.minimum}`;
  if (issue.code === 'too_small' && issue.minimum === 1) return 'must not be empty';
  if (issue.code === 'too_big')
    return `must be at most ${issue.maximum}${issue.origin === 'string' ? ' characters' : ''}`;
  if (issue.code === 'invalid_union') return 'must be a single value, not a list or a mapping';
  if (issue.code !== 'invalid_type') return undefined;
  if (issue.input === undefined) return 'is missing';
  const isBare = issue.input !== null && typeof issue.input !== 'object';
  return `must be ${NOUNS[issue.expected] ?? `a ${issue.expected}`}${(isBare && HINTS[issue.expected]) || ''}`;
};

export function shapeProblems(error: z.ZodError): Problem[] {
  // A misspelt key also makes the right one go missing; the misspelling is the cause.
  const issues = error.issues.toSorted(
    (a, b) => Number(b.code === 'unrecognized_keys') - Number(a.code === 'unrecognized_keys'),
  );
  return issues.map((issue) => ({
    path: issue.code === 'unrecognized_keys' ? [...issue.path, issue.keys[0] ?? ''] : issue.path,
    message: issue.message,
  }));
}

export function pathText(path: readonly PropertyKey[]): string {
  return path
    .map((part, index) => (typeof part === 'number' ? `[${part}]` : `${index ? '.' : ''}${String(part)}`))
    .join('');
}

export function unknownScenario(catalogue: KnownScenarios, name: string): string | undefined {
  if (!catalogue) return undefined;
  const names = catalogue.map((scenario) => scenario.name);
  return names.includes(name) ? undefined : unknownChoice('scenario', name, names);
}

export function paramProblems(catalogue: KnownScenarios, params: ParamsByScenario): Problem[] {
  return Object.entries(params).flatMap(([name, given]): Problem[] => {
    const scenario = catalogue?.find((each) => each.name === name);
    if (!scenario) return when(unknownScenario(catalogue, name), name);
    return Object.entries(given).flatMap(([param, value]) => {
      try {
        parseParam(name, scenario.params, param, value);
        return [];
      } catch (error) {
        return [{ path: [name, param], message: messageOf(error) }];
      }
    });
  });
}

const under = (prefix: PropertyKey[], problems: Problem[]): Problem[] =>
  problems.map(({ path, message }) => ({ path: [...prefix, ...path], message }));

const when = (message: string | false | undefined, ...path: PropertyKey[]): Problem[] =>
  message ? [{ path, message }] : [];

function clusterProblems(catalogue: KnownScenarios, cluster: ClusterConfig): Problem[] {
  const { eks, kubeconfig, allow, nodes, scenarios = [] } = cluster;
  const onNodes = allow.find((allowance) => NODE_ALLOWANCES.includes(allowance));
  const whichNodes = `the allowance ${onNodes} needs a selector of the nodes it applies to: give --nodes, or "nodes" in the configuration`;
  return [
    ...when(eks && kubeconfig && 'give eks or kubeconfig, not both', 'kubeconfig'),
    ...when(eks?.externalId && !eks.roleArn && 'externalId needs a roleArn beside it', 'eks', 'externalId'),
    ...when(kubeconfig?.path && kubeconfig.secret && 'give path or secret, not both', 'kubeconfig', 'secret'),
    ...when(onNodes && !nodes && whichNodes, 'allow'),
    ...scenarios.flatMap((name, index) => when(unknownScenario(catalogue, name), 'scenarios', index)),
    ...under(['params'], paramProblems(catalogue, cluster.params)),
    ...providerProblems(cluster),
  ];
}

function knownIssueProblems(
  catalogue: KnownScenarios,
  { scenario: name, invariant }: Config['knownIssues'][number],
): Problem[] {
  const scenario = catalogue?.find((each) => each.name === name);
  if (!scenario) return when(unknownScenario(catalogue, name), 'scenario');
  const ids = scenario.invariants(defaultParams(scenario)).map(({ id }) => id);
  return when(!ids.includes(invariant) && unknownChoice('invariant', invariant, ids), 'invariant');
}

/** Clean-up is one invocation, and a Lambda function runs for at most 15 minutes. */
const LONGEST_CLEANUP_MS = 12 * MINUTE;

/** What is wrong with a configuration that has the right shape. */
export function meaningProblems(catalogue: KnownScenarios, config: Config): Problem[] {
  const names = config.clusters.map(({ name }) => name);
  return [
    ...when(
      (parseDuration(config.cleanupTimeout) ?? 0) > LONGEST_CLEANUP_MS && 'must be at most 12m',
      'cleanupTimeout',
    ),
    ...names.flatMap((name, index) =>
      when(names.indexOf(name) < index && `two clusters are named "${name}"`, 'clusters', index, 'name'),
    ),
    ...config.clusters.flatMap((cluster, index) => under(['clusters', index], clusterProblems(catalogue, cluster))),
    ...config.knownIssues.flatMap((issue, index) =>
      under(['knownIssues', index], knownIssueProblems(catalogue, issue)),
    ),
  ];
}

/** A scenario that is due only on days when nothing runs would go untried, and nobody would be told. */
function cadenceProblems(catalogue: KnownScenarios, { schedule, cadence, clusters }: Config): Problem[] {
  let runDays: readonly string[] | undefined;
  const neverDue = (days: string[]): string | false => {
    if (schedule === undefined) return false;
    runDays ??= daysOf(schedule);
    return !days.some((day) => runDays?.includes(day)) && `the schedule runs only on ${runDays.join(', ')}`;
  };
  const check = (given: Cadence = {}): Problem[] =>
    Object.entries(given).flatMap(([name, days]) =>
      when(unknownScenario(catalogue, name) ?? neverDue(days), 'cadence', name),
    );
  return [
    ...check(cadence),
    ...clusters.flatMap((cluster, index) => under(['clusters', index], check(cluster.cadence))),
  ];
}

/** On AWS it becomes a metric's dimension, which CloudWatch takes only in ASCII. */
const CLUSTER_NAME = /^[ -~]{1,250}$/;

/** Adds what holds only for a whole file, which options such as --cluster have not narrowed. */
export function fileProblems(catalogue: KnownScenarios, config: Config): Problem[] {
  const names = config.clusters.map(({ name }) => name);
  return [
    ...meaningProblems(catalogue, config),
    ...cadenceProblems(catalogue, config),
    ...names.flatMap((name, index) =>
      when(!CLUSTER_NAME.test(name) && 'must be at most 250 printable ASCII characters', 'clusters', index, 'name'),
    ),
    ...(config.stack.clusters ?? []).flatMap((name, index) =>
      when(!names.includes(name) && unknownChoice('cluster', name, names), 'stack', 'clusters', index),
    ),
  ];
}
