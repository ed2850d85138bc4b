import { Trouble } from '../../base/errors.ts';
import type { StepContext } from '../../engine/trial/step-context.ts';
import { drainNode } from '../../kit/drain/steps.ts';
import { departed } from '../../kit/evictions/steps.ts';
import { roleSelector } from '../../kit/pods/manifests.ts';
import { podsIn } from '../../kit/pods/steps.ts';
import { uncordon } from '../../kubernetes/client/cordons.ts';
import { isHealthy } from '../../kubernetes/objects/pod-state.ts';
import { targetOf } from '../../kubernetes/objects/target.ts';
import { markOf } from '../../timeline/entries.ts';
import { DRAIN_SITE, isOpen, nodeIn, RESIDENTS, replacementsIn, UNCORDONED } from './record.ts';
import { RESIDENT } from './target-node.ts';

/** Waits for a replacement of each pod of ours that has left the node. False when one is overdue. */
async function awaitReplacements(ctx: StepContext, within: number): Promise<boolean> {
  const { node } = ctx.recall(DRAIN_SITE).value;
  const residents = ctx.recall(RESIDENTS).value;
  const gone = departed(ctx, residents).filter((pod) => pod.node === node.name).length;
  for (let nth = replacementsIn(ctx, residents, node) + 1; nth <= gone; nth++) {
    const since = await ctx.remember(markOf(`departure-${nth}`), () => undefined);
    if (!(await ctx.until(() => replacementsIn(ctx, residents, node) >= nth, { since, within }))) return false;
  }
  return true;
}

/** Drains the node, but evicts no more from a cluster that does not replace our pods. */
export async function drainResidents(
  ctx: StepContext,
  limits: { pods: number; timeout: number; deadline: number },
): Promise<void> {
  const { node } = ctx.recall(DRAIN_SITE).value;
  await ctx.remember(RESIDENTS, async () => {
    await ctx.sync();
    const residents = podsIn(ctx, RESIDENT).filter(isHealthy).map(targetOf);
    if (residents.length === limits.pods && residents.some((pod) => pod.node === node.name)) return residents;
    throw new Trouble(`node ${node.name} was not drained, since our pods were disturbed before it began`);
  });
  const mayGoOn = (): Promise<boolean> => awaitReplacements(ctx, limits.deadline);
  await drainNode(
    ctx,
    markOf('drain'),
    { labels: roleSelector(RESIDENT), count: limits.pods, within: limits.timeout },
    mayGoOn,
  );
  await ctx.sync();
  await mayGoOn();
}

export async function reopenNode(ctx: StepContext, within: number): Promise<void> {
  const { node } = ctx.recall(DRAIN_SITE).value;
  const since = await ctx.perform(UNCORDONED, () => uncordon(ctx.cluster, node, ctx.namespace));
  const isSettled = (): boolean => {
    const found = nodeIn(ctx, node);
    return !found || isOpen(found);
  };
  await ctx.until(isSettled, { since, within });
}
