import pLimit from 'p-limit';
import { Trouble } from '../../base/errors.ts';
import { together } from '../../base/together.ts';
import type { Run } from '../../engine/trial/run.ts';
import { PODS } from '../../kubernetes/objects/kinds.ts';
import { targetOf } from '../../kubernetes/objects/target.ts';
import { markOf } from '../../timeline/entries.ts';
import { agentsNow, awaitCluster, type Site } from './cluster.ts';
import { allBack, OLD_AGENTS, RESTART } from './record.ts';

/** When the wait for the new agents ended, and whether all were Ready. */
const AGENTS_BACK = markOf<boolean>('agents-back');
const DELETIONS_AT_ONCE = 20;

/** The agents are chosen once and deleted by UID, so a second try cannot touch their successors. */
export async function deleteAgents(run: Run, site: Site, startup: number): Promise<void> {
  const { value: agents } = await run.remember(OLD_AGENTS, async () => {
    // What happened before the restart must not be recorded after it.
    await run.sync();
    await awaitCluster(run, site, startup);
    const now = agentsNow(run);
    if (!now) throw new Trouble("the agents' DaemonSet changed just before the restart");
    return { daemonSetUid: now.daemonSetUid, pods: now.pods.map(targetOf) };
  });
  const limit = pLimit(DELETIONS_AT_ONCE);
  await run.perform(RESTART, () => together(agents.pods.map((pod) => limit(() => run.cluster.delete(PODS, pod)))));
}

export async function awaitNewAgents(run: Run, within: number): Promise<void> {
  const agents = run.recall(OLD_AGENTS).value;
  await run.remember(AGENTS_BACK, () => run.until(() => allBack(run, agents), { since: run.recall(RESTART), within }));
}

export const agentsAreBack = (run: Run): boolean => run.recall(AGENTS_BACK).value;

export async function holdAfterAgents(run: Run, hold: number): Promise<void> {
  if (agentsAreBack(run)) await run.hold({ since: run.recall(AGENTS_BACK), within: hold });
}
