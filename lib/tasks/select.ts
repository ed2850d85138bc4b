import * as z from 'zod';
import { UsageError } from '../base/errors.ts';
import { some } from '../base/wording.ts';
import { type ClusterConfig, type ParamsByScenario, paramsSchema } from '../config/config.ts';
import { paramProblems } from '../config/problems.ts';
import { kindOf, missingAllowances, type Scenario } from '../engine/scenario.ts';
import { type Dependencies, findCluster, findScenario } from './task.ts';

/** What starts a run. It has no field for an allowance, an address, an image or a credential. */
export const requestSchema = z.strictObject({
  cluster: z.string().optional(),
  scenarios: z.array(z.string()).min(1, 'must name at least one scenario').optional(),
  params: paramsSchema.optional(),
  /** Set by the schedule. A second delivery of the same time starts nothing. */
  scheduledTime: z.iso.datetime({ offset: true }).optional(),
  /** The console puts one in by default. */
  Comment: z.string().optional(),
});
export type Request = z.infer<typeof requestSchema>;

export interface Selection {
  origin: Dependencies['origin'];
  /** `notDue` is there when the cadence has left scenarios out. */
  clusters: { name: string; scenarios: string[]; notDue?: string[] }[];
  params: ParamsByScenario;
  /** Whether the scenarios were asked for by name, so that a skip is not what was wanted. */
  named: boolean;
}

type Context = Pick<Dependencies, 'catalogue' | 'config' | 'origin'>;

export function checkParams({ catalogue, origin }: Omit<Context, 'config'>, params: ParamsByScenario): void {
  const [problem] = paramProblems(catalogue, params);
  if (problem) throw new UsageError(problem.message);
  if (origin === 'terminal') return;
  for (const [name, given] of Object.entries(params)) {
    const fixed = Object.keys(given).find((param) => findScenario(catalogue, name).params[param]?.configurationOnly);
    if (fixed) throw new UsageError(`${name}.${fixed} can be set only in the configuration`);
  }
}

function usualScenarios({ catalogue }: Context, { scenarios, allow }: ClusterConfig): Scenario[] {
  if (scenarios) return scenarios.map((name) => findScenario(catalogue, name));
  return catalogue.filter((each) => kindOf(each) !== 'observer' && missingAllowances(each, allow).length === 0);
}

/** Which scenarios run where. Throws a UsageError that lists the choices. */
export function select(context: Context, request: Request): Selection {
  const { catalogue, config, origin } = context;
  const { params = {} } = request;
  checkParams(context, params);
  const clusters = request.cluster === undefined ? config.clusters : [findCluster(config, request.cluster)];
  const named = request.scenarios?.map((name) => findScenario(catalogue, name));

  const isByHand = origin === 'aws' && request.scheduledTime === undefined;
  const risky = named?.find((scenario) => kindOf(scenario) !== 'harmless');
  if (origin === 'aws' && risky && request.cluster === undefined) {
    const choices = some(
      clusters.map(({ name }) => name),
      30,
    );
    throw new UsageError(`${risky.name} runs only on a cluster that is named: add "cluster", one of: ${choices}`);
  }
  const scenariosOn = (cluster: ClusterConfig): Scenario[] =>
    named ?? usualScenarios(context, cluster).filter((scenario) => !isByHand || kindOf(scenario) === 'harmless');
  return {
    origin,
    clusters: clusters.map((cluster) => ({
      name: cluster.name,
      scenarios: [...new Set(scenariosOn(cluster).map(({ name }) => name))],
    })),
    params,
    named: named !== undefined,
  };
}
