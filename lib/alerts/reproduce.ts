import type { Deployment } from '../aws/deployment.ts';
import type { ParamValue } from '../engine/params.ts';
import type { TrialId } from '../engine/trial.ts';

/**
 * Through the stack, with the parameters that the run was given: whoever reads the alert may have neither the
 * configuration nor a way into the cluster.
 */
export function invokeCommandFor(
  { scenario, cluster }: Pick<TrialId, 'scenario' | 'cluster'>,
  params: Record<string, Record<string, ParamValue>>,
  { stack, region }: Pick<Deployment, 'stack' | 'region'>,
): string[] {
  return [
    ...['seatrial', 'invoke', scenario, '--cluster', cluster],
    ...Object.entries(params[scenario] ?? {}).flatMap(([name, value]) => ['--set', `${scenario}.${name}=${value}`]),
    ...(stack ? ['--stack', stack] : []),
    ...(stack && region ? ['--region', region] : []),
  ];
}
