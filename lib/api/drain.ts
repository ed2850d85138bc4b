import { MINUTE, SECOND } from '../base/duration.ts';
import { Trouble, Unfit } from '../base/errors.ts';
import { some } from '../base/wording.ts';
import { uncordon } from '../cluster/cordons.ts';
import type { Run as EngineRun } from '../engine/run.ts';
import { podsOf, type Replicas } from '../invariants/availability.ts';
import { isHealthy } from '../objects/pod-state.ts';
import { type Target, targetOf } from '../objects/target.ts';
import { DISPLACED_PERMISSIONS, shortfalls, type Tally, tallyWorkloads } from '../steps/displaced.ts';
import { DRAIN_PERMISSIONS, drain, whyNotDrain } from '../steps/drain.ts';
import { firstSpareNode } from '../steps/node-choice.ts';
import { type Mark, markOf } from '../timeline/entries.ts';
import { unconfined } from './confined-run.ts';
import type { Permission, Run } from './types.ts';

export const DRAIN_NODE_PERMISSIONS: Permission[] = [...DRAIN_PERMISSIONS, ...DISPLACED_PERMISSIONS];

const SITE = markOf<{ node: Target; others: Tally[]; deed: string }>('node-to-drain');
const RECOVERY = { within: 10 * MINUTE, every: 2 * SECOND };

/**
 * Cordons and drains a node of `--nodes` that holds one of the pods, as far as budgets allow, and marks that under
 * `deed`. It belongs in a `disrupt` step of a scenario that needs the allowance `drain`. Clean-up lifts the cordon.
 */
export async function drainNode(given: Run, deed: Mark<void>, wanted: Replicas & { within: number }): Promise<void> {
  const { run, terms } = unconfined(given);
  if (!terms.allow.includes('drain')) {
    throw new Trouble(
      'the scenario was stopped before it could drain a node: it does not declare the allowance drain',
      {
        remedy: `Add needs: { allow: ['drain'] } to it in ${terms.file}.`,
      },
    );
  }
  if (terms.role !== 'disrupt')
    throw new Trouble('drainNode belongs in a disrupt step, before which the guards are asked');
  const site = await run.remember(SITE, () =>
    firstSpareNode(run, 'drained', async (node) => {
      const { name } = node.metadata;
      const holdsOne = podsOf(run, wanted).some((pod) => isHealthy(pod) && pod.spec?.nodeName === name);
      const reason = holdsOne ? await whyNotDrain(run, node) : "it holds none of the scenario's pods";
      if (reason) throw new Unfit(reason);
      const others = (await tallyWorkloads(run, name)).filter(({ namespace }) => namespace !== run.namespace);
      return { node: targetOf(node), others, deed: deed.name };
    }),
  );
  if (site.value.deed !== deed.name) throw new Trouble('a scenario drains one node, once');
  await run.perform(deed, (since) => drain(run, site.value.node, { since, within: wanted.within }));
}

/** Lifts the cordon, and waits until other people's displaced workloads are as well as they were. */
export async function undoDrainNode(run: EngineRun): Promise<void> {
  const site = run.marked(SITE)?.value;
  if (!site) return;
  await uncordon(run.cluster, site.node, run.namespace);
  let lacking: string[] = [];
  const isWhole = async (): Promise<boolean> => {
    lacking = await shortfalls(run, site.others);
    return lacking.length === 0;
  };
  if (!(await run.poll(isWhole, RECOVERY))) throw new Trouble(`the cluster has not recovered: ${some(lacking)}`);
}
