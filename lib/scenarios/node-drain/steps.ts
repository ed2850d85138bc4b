import { Trouble } from '../../base/errors.ts';
import { some } from '../../base/wording.ts';
import type { Run } from '../../engine/trial/run.ts';
import { displacedFrom, type RecoveryLimits } from '../../kit/drain/displaced.ts';
import { drain } from '../../kit/drain/drain.ts';
import { BEFORE_DRAIN } from '../../kit/drain/record.ts';
import { healDrain } from '../../kit/drain/recovery.ts';
import { departed } from '../../kit/evictions/steps.ts';
import { podsIn } from '../../kit/pods/steps.ts';
import { uncordon } from '../../kubernetes/client/cordons.ts';
import { DEPLOYMENTS } from '../../kubernetes/objects/kinds.ts';
import { isHealthy } from '../../kubernetes/objects/pod-state.ts';
import { targetOf } from '../../kubernetes/objects/target.ts';
import { markOf } from '../../timeline/entries.ts';
import { DRAIN_SITE, DRAINED, isOpen, nodeIn, RESIDENTS, replacementsIn, UNCORDONED } from './record.ts';
import { RESIDENT } from './target-node.ts';

/** Waits for a replacement of each pod of ours that has left the node. False when one is overdue. */
async function awaitReplacements(run: Run, within: number): Promise<boolean> {
  const { node } = run.recall(DRAIN_SITE).value;
  const residents = run.recall(RESIDENTS).value;
  const gone = departed(run, residents).filter((pod) => pod.node === node.name).length;
  for (let nth = replacementsIn(run, residents, node) + 1; nth <= gone; nth++) {
    const since = await run.remember(markOf(`departure-${nth}`), () => undefined);
    if (!(await run.until(() => replacementsIn(run, residents, node) >= nth, { since, within }))) return false;
  }
  return true;
}

/** Drains the node, but evicts no more from a cluster that does not replace our pods. */
export async function drainResidents(
  run: Run,
  limits: { pods: number; timeout: number; deadline: number },
): Promise<void> {
  const { node } = run.recall(DRAIN_SITE).value;
  await run.remember(BEFORE_DRAIN, () => displacedFrom(run, node.name));
  const since = await run.remember(RESIDENTS, async () => {
    await run.sync();
    const residents = podsIn(run, RESIDENT).filter(isHealthy).map(targetOf);
    if (residents.length === limits.pods && residents.some((pod) => pod.node === node.name)) return residents;
    throw new Trouble(`node ${node.name} was not drained, since our pods were disturbed before it began`);
  });
  const mayGoOn = (): Promise<boolean> => awaitReplacements(run, limits.deadline);
  await run.remember(DRAINED, () => drain(run, node, { since, within: limits.timeout }, mayGoOn));
  await run.sync();
  await mayGoOn();
}

export async function reopenNode(run: Run, within: number): Promise<void> {
  const { node } = run.recall(DRAIN_SITE).value;
  const since = await run.perform(UNCORDONED, () => uncordon(run.cluster, node, run.namespace));
  const isSettled = (): boolean => {
    const found = nodeIn(run, node);
    return !found || isOpen(found);
  };
  await run.until(isSettled, { since, within });
}

/** For the scenario's `undo`: a cordon that stays, or a workload that has not recovered, makes the clean-up incomplete. */
export async function undoDrain(run: Run, limits: RecoveryLimits): Promise<void> {
  if (!run.marked(RESIDENTS)) return;
  const left = await healDrain(run, run.recall(DRAIN_SITE).value.node, run.recall(BEFORE_DRAIN).value, limits);
  if (left.length === 0) return;
  // The namespace will be kept, and our budget must not hold up anyone's drain meanwhile.
  const ours = await run.cluster.get(DEPLOYMENTS, { namespace: run.namespace, name: RESIDENT });
  if (ours) await run.cluster.delete(DEPLOYMENTS, targetOf(ours));
  throw new Trouble(`the cluster has not recovered: ${some(left)}`);
}
