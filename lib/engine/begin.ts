import { Trouble, Unfit } from '../base/errors.ts';
import { together } from '../base/together.ts';
import { takeFingerprint } from '../cluster/fingerprint.ts';
import { OUR_PODS } from '../invariants/pods.ts';
import { LEASES, NAMESPACES } from '../objects/kinds.ts';
import { isTerminating } from '../objects/pod-state.ts';
import type { Invocation } from './invocation.ts';
import { freshTerm, HEARTBEAT } from './leases.ts';
import type { Run } from './run.ts';
import { kindOf, missingAllowances, type Scenario } from './scenario.ts';
import type { Settings } from './trial.ts';

export const BEGIN = 'Begin';

/** Needs no connection, so that a scenario which is not allowed is skipped even when the cluster is down. */
export function checkAllowed(scenario: Scenario, { allow }: Settings): void {
  const missing = missingAllowances(scenario, allow);
  if (missing.length > 0) throw new Unfit(`it needs --allow ${missing.join(',')}`);
}

/** The step that every scenario starts with. It ends with a namespace whose pods are being recorded. */
export async function begin(run: Run, { trial: { scenario }, checkpoint, save }: Invocation): Promise<void> {
  const { cluster, namespace } = run;
  checkpoint.fingerprint ??= await takeFingerprint(cluster);
  await scenario.needs?.cluster?.(run);
  if (kindOf(scenario) === 'disruptive') await run.lock();

  checkpoint.touched = true;
  await save();
  const labels = {
    ...run.labels,
    'pod-security.kubernetes.io/enforce': scenario.podSecurity ?? 'restricted',
    'istio-injection': 'disabled',
  };
  const created = await cluster.create(NAMESPACES, { metadata: { name: namespace, labels } });
  if (isTerminating(created)) throw new Trouble(`namespace ${namespace} is being deleted`);
  await together<unknown>([
    run.create(LEASES, { metadata: { name: HEARTBEAT }, spec: freshTerm(cluster, namespace) }),
    run.watch(OUR_PODS),
  ]);
}
