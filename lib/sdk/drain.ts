import { MINUTE } from '../base/duration.ts';
import { Trouble, Unfit } from '../base/errors.ts';
import { together } from '../base/together.ts';
import { some } from '../base/wording.ts';
import type { Effect } from '../engine/trial/scenario.ts';
import type { StepContext } from '../engine/trial/step-context.ts';
import { SETTLE_MS } from '../kit/availability/baseline.ts';
import { podsOf, type Replicas } from '../kit/availability/replicas.ts';
import { DISPLACED_PERMISSIONS, displacedFrom } from '../kit/drain/displaced.ts';
import { DRAIN_PERMISSIONS, drain, whyNotDrain } from '../kit/drain/drain.ts';
import { firstSpareNode, whyNotSpare } from '../kit/drain/node-choice.ts';
import type { Displaced } from '../kit/drain/record.ts';
import { healDrain } from '../kit/drain/recovery.ts';
import { BUDGETS, NODES, type Node } from '../kubernetes/objects/kinds.ts';
import { isHealthy } from '../kubernetes/objects/pod-state.ts';
import { type Target, targetOf } from '../kubernetes/objects/target.ts';
import { type Mark, markOf } from '../timeline/entries.ts';
import { checked, MARK, REPLICAS_WITHIN, RUN } from './arguments.ts';
import { unconfined } from './confined-run.ts';
import type { Permission, Run } from './types.ts';

export const DRAIN_NODE_PERMISSIONS: Permission[] = [
  ...DRAIN_PERMISSIONS,
  ...DISPLACED_PERMISSIONS,
  { resource: BUDGETS, verbs: ['delete'] },
];

const SITE = markOf<{ node: Target; others: Displaced[]; deed: string }>('node-to-drain');
const RECOVERY = { recovery: 10 * MINUTE, settle: SETTLE_MS };

async function checkDrainable(run: StepContext, node: Node): Promise<void> {
  const reason = await whyNotDrain(run, node);
  if (reason) throw new Unfit(reason);
}

/**
 * Cordons and drains a node of `--nodes` that holds one of the pods, as far as budgets allow, and marks that under
 * `deed`. It belongs in a `disrupt` step of a scenario that needs the allowance `drain`. Clean-up lifts the cordon.
 */
export const drainNode = checked(
  'drainNode',
  { run: RUN, deed: MARK, wanted: REPLICAS_WITHIN },
  async (given: Run, deed: Mark<void>, wanted: Replicas & { within: number }): Promise<void> => {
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
        if (!holdsOne) throw new Unfit("it holds none of the scenario's pods");
        await checkDrainable(run, node);
        return { node: targetOf(node), others: await displacedFrom(run, name), deed: deed.name };
      }),
    );
    if (site.value.deed !== deed.name) throw new Trouble('a scenario drains one node, once');
    await run.perform(deed, (since) => drain(run, site.value.node, { since, within: wanted.within }));
  },
);

/** The nodes among which `drainNode` will choose, by where the scenario's pods will be. */
export async function previewDrainNode(run: StepContext): Promise<Effect[]> {
  await firstSpareNode(run, 'drained', (node) => checkDrainable(run, node));
  const { items: all } = await run.cluster.list(NODES);
  const detail = "if it is the oldest of these to hold one of the scenario's pods";
  const effects: Effect[] = [];
  for (const node of (await run.cluster.list(NODES, { labelSelector: run.nodes })).items) {
    if (whyNotSpare(node, all) ?? (await whyNotDrain(run, node))) continue;
    effects.push({ action: 'drain', kind: NODES.kind, name: node.metadata.name, detail });
  }
  return effects;
}

/** Lifts the cordon, and waits until other people's displaced workloads are as well as they were. */
export async function undoDrainNode(run: StepContext): Promise<void> {
  const site = run.marked(SITE)?.value;
  if (!site) return;
  const left = await healDrain(run, site.node, site.others, RECOVERY);
  if (left.length === 0) return;
  // The namespace will be kept, and its budgets must not hold up anyone's drain meanwhile.
  const { items: budgets } = await run.cluster.list(BUDGETS, { namespace: run.namespace });
  await together(budgets.map((budget) => run.cluster.delete(BUDGETS, targetOf(budget))));
  throw new Trouble(`the cluster has not recovered: ${some(left)}`);
}
