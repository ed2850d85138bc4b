import { Trouble, Unfit } from '../../base/errors.ts';
import type { Effect, Step } from '../../engine/trial/step.ts';
import { arrange, observe } from '../../engine/trial/step.ts';
import type { StepContext } from '../../engine/trial/step-context.ts';
import type { Node } from '../../kubernetes/objects/kinds.ts';
import { NODES } from '../../kubernetes/objects/kinds.ts';
import { isHealthy } from '../../kubernetes/objects/pod-state.ts';
import type { Target } from '../../kubernetes/objects/target.ts';
import { targetOf } from '../../kubernetes/objects/target.ts';
import type { Replicas } from '../availability/replicas.ts';
import { podsOf } from '../availability/replicas.ts';
import { unseenStart } from './invariants.ts';
import { KUBELET_BACK, RESTART_DOUBT, RESTARTED_NODE } from './record.ts';
import { ageContainers, awaitKubelet, prepareSignal, restartable, restartEffect, restartStep } from './restart.ts';

async function selectedNodes({ cluster, nodes }: StepContext): Promise<Node[]> {
  return (await cluster.list(NODES, { labelSelector: nodes })).items;
}

async function chooseNode(ctx: StepContext, replicas: Replicas): Promise<Target> {
  const holders = podsOf(ctx, replicas)
    .filter(isHealthy)
    .map(({ spec }) => spec?.nodeName);
  const nodes = (await selectedNodes(ctx)).filter(({ metadata }) => holders.includes(metadata.name));
  if (nodes.length === 0) throw new Unfit(`no node that matches ${ctx.nodes} holds one of the scenario's pods`);
  return targetOf(restartable(ctx, nodes)[0]);
}

/** Which one is chosen depends on where the scenario's pods will be. */
async function preview(ctx: StepContext): Promise<Effect[]> {
  const nodes = await selectedNodes(ctx);
  if (nodes.length === 0) throw new Unfit(`no node matches ${ctx.nodes}`);
  const detail = "its kubelet only, if it is the first of these to hold one of the scenario's pods";
  return restartable(ctx, nodes).map(({ metadata }) => ({ ...restartEffect(ctx, metadata.name), detail }));
}

/** Pods survive a restart that never happened. A violated `kubeletReturns` still outranks this. */
function checkRestarted(ctx: StepContext, within: number): void {
  if (ctx.recall(KUBELET_BACK).value) return;
  const kubelet = `the kubelet of ${ctx.recall(RESTARTED_NODE).value.name}`;
  const { message, remedy } = unseenStart(kubelet, within, ctx.marked(RESTART_DOUBT)?.value);
  throw new Trouble(message, { remedy });
}

export function restartSteps(replicas: Replicas, { within, hold }: { within: number; hold: number }): Step[] {
  return [
    arrange('Choose a kubelet, and the way to restart it', async (ctx) => {
      await ctx.remember(RESTARTED_NODE, () => chooseNode(ctx, replicas));
      await prepareSignal(ctx, within);
      await ageContainers(ctx);
    }),
    restartStep(within, preview),
    observe('Wait for it to start again, and watch', async (ctx) => {
      await awaitKubelet(ctx, within);
      checkRestarted(ctx, within);
      await ctx.hold({ since: ctx.recall(KUBELET_BACK), within: hold });
    }),
  ];
}
