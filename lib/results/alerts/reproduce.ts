import type { StackEnvironment } from '../../aws/deployment.ts';
import type { ParamValue } from '../../engine/trial/params.ts';
import type { Catalogue } from '../../engine/trial/scenario.ts';
import { categoryOf, isGuard } from '../../engine/trial/scenario-kinds.ts';
import type { TrialId } from '../../engine/trial/trial.ts';

/** What a run was asked to do. */
export interface Repeatable {
  catalogue: Catalogue;
  clusters: { name: string; scenarios: string[] }[];
}

type Failure = Pick<TrialId, 'scenario' | 'cluster'>;

/**
 * The run's scenarios on that cluster: a disruption must not be repeated without its guard, and a guard fails only
 * beside its disruption. Harmless scenarios end before any disruption starts, so repeating one disrupts nothing.
 */
export function scenariosToRepeat({ scenario, cluster }: Failure, { catalogue, clusters }: Repeatable): string[] {
  const planned = clusters.find(({ name }) => name === cluster)?.scenarios ?? [];
  const harmless = planned.filter((name) =>
    catalogue.some((each) => each.name === name && categoryOf(each) === 'harmless'),
  );
  return harmless.includes(scenario) ? harmless : [...new Set([...planned, scenario])];
}

export interface DeployedRun extends Repeatable {
  params: Record<string, Record<string, ParamValue>>;
  isScheduled: boolean;
}

/**
 * Through the stack, with the parameters that the run was given: whoever reads the alert may have neither the
 * configuration nor a way into the cluster.
 */
export function invokeCommandFor(
  failure: Failure,
  { catalogue, clusters, params = {}, isScheduled }: DeployedRun,
  { stack, region }: Pick<StackEnvironment, 'stack' | 'region'>,
): string[] {
  const scenarios = scenariosToRepeat(failure, { catalogue, clusters });
  const hasGuard = catalogue.some((each) => isGuard(each) && scenarios.includes(each.name));
  const command = ['seatrial', 'invoke', ...scenarios, '--cluster', failure.cluster];
  return [
    ...command,
    ...scenarios.flatMap((scenario) =>
      Object.entries(params[scenario] ?? {}).flatMap(([name, value]) => ['--set', `${scenario}.${name}=${value}`]),
    ),
    // Started by hand, a guard would run the upgrade hook, which the schedule did not.
    ...(isScheduled && hasGuard ? ['--as-scheduled'] : []),
    ...(stack ? ['--stack', stack] : []),
    ...(stack && region ? ['--region', region] : []),
  ];
}
