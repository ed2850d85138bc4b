import pLimit from 'p-limit';
import { Trouble } from '../../base/errors.ts';
import { together } from '../../base/together.ts';
import type { StepContext } from '../../engine/trial/step-context.ts';
import { PODS } from '../../kubernetes/objects/kinds.ts';
import { targetOf } from '../../kubernetes/objects/target.ts';
import { markOf } from '../../timeline/entries.ts';
import { agentsNow, awaitCluster, type Site } from './cluster.ts';
import { allBack, OLD_AGENTS, RESTART } from './record.ts';

/** When the wait for the new agents ended, and whether all were Ready. */
const AGENTS_BACK = markOf<boolean>('agents-back');
const DELETIONS_AT_ONCE = 20;

/** The agents are chosen once and deleted by UID, so a second try cannot touch their successors. */
export async function deleteAgents(ctx: StepContext, site: Site, startup: number): Promise<void> {
  const { value: agents } = await ctx.remember(OLD_AGENTS, async () => {
    // What happened before the restart must not be recorded after it.
    await ctx.sync();
    await awaitCluster(ctx, site, startup);
    const now = agentsNow(ctx);
    if (!now) throw new Trouble("the agents' DaemonSet changed just before the restart");
    return { daemonSetUid: now.daemonSetUid, pods: now.pods.map(targetOf) };
  });
  const limit = pLimit(DELETIONS_AT_ONCE);
  await ctx.perform(RESTART, () => together(agents.pods.map((pod) => limit(() => ctx.cluster.delete(PODS, pod)))));
}

export async function awaitNewAgents(ctx: StepContext, within: number): Promise<void> {
  const agents = ctx.recall(OLD_AGENTS).value;
  await ctx.remember(AGENTS_BACK, () => ctx.until(() => allBack(ctx, agents), { since: ctx.recall(RESTART), within }));
}

export const agentsAreBack = (ctx: StepContext): boolean => ctx.recall(AGENTS_BACK).value;

export async function holdAfterAgents(ctx: StepContext, hold: number): Promise<void> {
  if (agentsAreBack(ctx)) await ctx.hold({ since: ctx.recall(AGENTS_BACK), within: hold });
}
