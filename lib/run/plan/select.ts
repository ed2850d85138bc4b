import * as z from 'zod';
import { UsageError } from '../../base/errors.ts';
import { some } from '../../base/wording.ts';
import { dayAt } from '../../config/cadence.ts';
import type { ClusterConfig, ParamsByScenario } from '../../config/config.ts';
import { findCluster, findScenario } from '../../config/find.ts';
import { paramProblems } from '../../config/problems.ts';
import { paramsSchema } from '../../config/schemas/params.ts';
import type { Scenario } from '../../engine/trial/scenario.ts';
import { categoryOf } from '../../engine/trial/scenario-kinds.ts';
import { usualScenarios } from '../../scenarios/catalogue.ts';
import type { Dependencies } from '../task.ts';

/** What starts a run. It has no field for an allowance, an address, an image or a credential. */
export const requestSchema = z.strictObject({
  cluster: z.string().optional(),
  scenarios: z.array(z.string()).min(1, 'must name at least one scenario').optional(),
  params: paramsSchema.optional(),
  /** Set by the schedule. A second delivery of the same time starts nothing. */
  scheduledTime: z.iso.datetime({ offset: true }).optional(),
  /** As in a scheduled run, a guard does not start the upgrade hook by itself. */
  asScheduled: z.boolean().optional(),
  /** The console puts one in by default. */
  Comment: z.string().optional(),
});
export type RunRequest = z.infer<typeof requestSchema>;

interface Planned {
  name: string;
  scenarios: string[];
  /** There when the cadence has left scenarios out. */
  notDue?: string[];
}

export interface Selection {
  origin: Dependencies['origin'];
  clusters: Planned[];
  params: ParamsByScenario;
  /** Whether the scenarios were asked for by name, so that a skip is not what was wanted. */
  named: boolean;
  asScheduled?: boolean | undefined;
}

type SelectOptions = Pick<Dependencies, 'catalogue' | 'config' | 'origin'>;

export function checkParams({ catalogue, origin }: Omit<SelectOptions, 'config'>, params: ParamsByScenario): void {
  const [problem] = paramProblems(catalogue, params);
  if (problem) throw new UsageError(problem.message);
  if (origin === 'terminal') return;
  for (const [name, given] of Object.entries(params)) {
    const fixed = Object.keys(given).find((param) => findScenario(catalogue, name).params[param]?.configurationOnly);
    if (fixed) throw new UsageError(`${name}.${fixed} can be set only in the configuration`);
  }
}

/** A parameter for a scenario that does not run most likely means that its name was forgotten. */
export function checkParamsAreUsed(params: ParamsByScenario, scenarios: string[]): void {
  const unused = Object.keys(params).find((name) => !scenarios.includes(name));
  if (unused === undefined) return;
  const others = some([...new Set(scenarios)], 30) || 'none';
  throw new UsageError(
    `a parameter is set for ${unused}, which is not among the chosen scenarios (${others}). Name ${unused} as a scenario, or leave out its parameters`,
  );
}

/** By the time that the run was due, so that a late delivery after midnight still counts for its own day. */
function dueOn({ config }: SelectOptions, cluster: ClusterConfig, scenarios: string[], scheduledTime: string): Planned {
  const today = dayAt(Date.parse(scheduledTime), config.timezone);
  const cadence = { ...config.cadence, ...cluster.cadence };
  const notDue = scenarios.filter((name) => cadence[name]?.includes(today) === false);
  const due = scenarios.filter((name) => !notDue.includes(name));
  return { name: cluster.name, scenarios: due, ...(notDue.length > 0 && { notDue }) };
}

/** Which scenarios run where. Throws a UsageError that lists the choices. */
export function select(context: SelectOptions, request: RunRequest): Selection {
  const { catalogue, config, origin } = context;
  const { params = {}, scheduledTime, asScheduled } = request;
  checkParams(context, params);
  const clusters = request.cluster === undefined ? config.clusters : [findCluster(config, request.cluster)];
  const named = request.scenarios?.map((name) => findScenario(catalogue, name));

  const isByHand = origin === 'aws' && scheduledTime === undefined;
  const risky = named?.find((scenario) => categoryOf(scenario) !== 'harmless');
  if (origin === 'aws' && risky && request.cluster === undefined) {
    const choices = some(
      clusters.map(({ name }) => name),
      30,
    );
    throw new UsageError(`${risky.name} runs only on a cluster that is named: add "cluster", one of: ${choices}`);
  }
  const scenariosOn = (cluster: ClusterConfig): Scenario[] =>
    named ?? usualScenarios(catalogue, cluster).filter((scenario) => !isByHand || categoryOf(scenario) === 'harmless');
  const planFor = (cluster: ClusterConfig): Planned => {
    const scenarios = [...new Set(scenariosOn(cluster).map(({ name }) => name))];
    if (named || scheduledTime === undefined) return { name: cluster.name, scenarios };
    return dueOn(context, cluster, scenarios, scheduledTime);
  };
  const planned = clusters.map(planFor);
  checkParamsAreUsed(
    params,
    planned.flatMap(({ scenarios }) => scenarios),
  );
  return { origin, clusters: planned, params, named: named !== undefined, asScheduled };
}
