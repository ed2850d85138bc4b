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
import { DRAIN_PLAN, isSchedulable, nodeIn, replacementsIn, TEST_PODS, UNCORDONED } from './record.ts';
import { TEST_APP } from './target-node.ts';

/** Waits for a replacement of each pod of ours that has left the node. False when one is overdue. */
async function awaitReplacements(ctx: StepContext, within: number): Promise<boolean> {
  const { node } = ctx.recall(DRAIN_PLAN).value;
  const testPods = ctx.recall(TEST_PODS).value;
  const gone = departed(ctx, testPods).filter((pod) => pod.node === node.name).length;
  for (let nth = replacementsIn(ctx, testPods, node) + 1; nth <= gone; nth++) {
    const since = await ctx.remember(markOf(`departure-${nth}`), () => undefined);
    if (!(await ctx.until(() => replacementsIn(ctx, testPods, node) >= nth, { since, within }))) return false;
  }
  return true;
}

/** Drains the node, but evicts no more from a cluster that does not replace our pods. */
export async function drainTargetNode(
  ctx: StepContext,
  limits: { pods: number; timeout: number; deadline: number },
): Promise<void> {
  const { node } = ctx.recall(DRAIN_PLAN).value;
  await ctx.remember(TEST_PODS, async () => {
    await ctx.sync();
    const testPods = podsIn(ctx, TEST_APP).filter(isHealthy).map(targetOf);
    if (testPods.length === limits.pods && testPods.some((pod) => pod.node === node.name)) return testPods;
    throw new Trouble(`node ${node.name} was not drained, since our pods were disturbed before it began`);
  });
  const shouldContinue = (): Promise<boolean> => awaitReplacements(ctx, limits.deadline);
  await drainNode(
    ctx,
    markOf('drain'),
    { labels: roleSelector(TEST_APP), count: limits.pods, within: limits.timeout },
    shouldContinue,
  );
  await ctx.sync();
  await shouldContinue();
}

export async function uncordonNode(ctx: StepContext, within: number): Promise<void> {
  const { node } = ctx.recall(DRAIN_PLAN).value;
  const since = await ctx.perform(UNCORDONED, () => uncordon(ctx.cluster, node, ctx.namespace));
  const isSettled = (): boolean => {
    const found = nodeIn(ctx, node);
    return !found || isSchedulable(found);
  };
  await ctx.until(isSettled, { since, within });
}
