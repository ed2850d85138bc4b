import { Trouble, Unfit } from '../base/errors.ts';
import { some } from '../base/wording.ts';
import type { Run } from '../engine/run.ts';
import type { Permission } from '../engine/scenario.ts';
import { isLeaving } from '../invariants/node-record.ts';
import { MACHINE, REMOVAL } from '../invariants/removal-record.ts';
import { NODES, type Node } from '../objects/kinds.ts';
import { exoticKind, isControlPlane, isNodeReady, whyUnschedulable } from '../objects/node-state.ts';
import { targetOf } from '../objects/target.ts';
import type { Machine, NodeRemover } from '../providers/provider.ts';
import { type Mark, markOf } from '../timeline/entries.ts';
import { type Deed, doOnce, errandOf } from './deeds.ts';
import { DRAIN_PERMISSIONS, whyNotDrain } from './drain.ts';

/** Deleting a Node is how Karpenter is asked for a removal. */
export const REMOVAL_PERMISSIONS: Permission[] = [...DRAIN_PERMISSIONS, { resource: NODES, verbs: ['delete'] }];

export const CHOSEN_MACHINE = MACHINE as Mark<Machine>;
/** From here on the machine may be gone. Its value is the UIDs of the other nodes. */
export const REMOVING = markOf<string[]>('removing');
export const REMOVE: Deed = { name: 'remove-node' };

const NO_PROVIDER =
  'no provider can remove its machine: give --hook remove-node=COMMAND, and restore-node to bring one back';

function whyNotAWorker(node: Node): string | undefined {
  if (isControlPlane(node)) return 'a control plane node';
  if (!isNodeReady(node)) return 'not Ready';
  if (isLeaving(node)) return 'already leaving';
  return node.spec?.unschedulable ? 'cordoned' : exoticKind(node);
}

function whyNotRemove(node: Node, all: readonly Node[]): string | undefined {
  const canTakeOver = (other: Node): boolean =>
    other.metadata.uid !== node.metadata.uid && (!whyNotAWorker(other) || !whyUnschedulable(other));
  return whyNotAWorker(node) ?? (all.some(canTakeOver) ? undefined : 'the last node that can run pods');
}

/** Tries the selected nodes oldest first, so that each night takes another. Throws Unfit with every node's reason. */
async function firstFit<T>(run: Run, attempt: (node: Node, remover: NodeRemover) => Promise<T>): Promise<T> {
  if (!run.nodes) throw new Unfit('it needs --nodes, to say which nodes may be removed');
  const { items: all } = await run.cluster.list(NODES);
  if (all.filter(isNodeReady).length < 2) throw new Unfit('it needs two or more Ready nodes');
  const { items: selected } = await run.cluster.list(NODES, { labelSelector: run.nodes });
  if (selected.length === 0) throw new Unfit(`no node matches ${run.nodes}`);
  const born = ({ metadata }: Node): string => `${metadata.creationTimestamp} ${metadata.name}`;
  const refusals: string[] = [];
  for (const node of selected.toSorted((a, b) => born(a).localeCompare(born(b)))) {
    try {
      const reason = whyNotRemove(node, all);
      const remover = run.providers.removerFor(node);
      if (reason || !remover) throw new Unfit(reason ?? NO_PROVIDER);
      return await attempt(node, remover);
    } catch (error) {
      if (!(error instanceof Unfit)) throw error;
      refusals.push(`${node.metadata.name} (${error.message})`);
    }
  }
  throw new Unfit(`no node that matches ${run.nodes} can be removed: ${some(refusals, 3)}`);
}

/** For `needs.cluster`. It asks no provider, since only steps with the allowance have the rights to. */
export function needsRemovableNode(run: Run): Promise<unknown> {
  return firstFit(run, async () => undefined);
}

/** Chooses, once, a node that may be drained and whose machine may be removed. Touches nothing. */
export async function chooseMachine(run: Run): Promise<Machine> {
  const chosen = await run.remember(CHOSEN_MACHINE, () =>
    firstFit(run, async (node, remover) => {
      const { group } = await remover.inspect(node);
      const reason = await whyNotDrain(run, node);
      if (reason) throw new Unfit(reason);
      run.say(`chose node ${node.metadata.name} (provider: ${remover.name})`);
      return { node: targetOf(node), provider: remover.name, providerId: node.spec?.providerID, group };
    }),
  );
  return chosen.value;
}

export function removerOf(run: Run, { provider }: Machine): NodeRemover {
  const remover = run.providers.remover(provider);
  if (!remover) throw new Trouble(`the provider "${provider}" was taken out of the configuration during the run`);
  return remover;
}

/** Removes the chosen machine, once. Its node must have been drained. */
export async function removeMachine(run: Run, within: number): Promise<void> {
  const machine = run.recall(CHOSEN_MACHINE).value;
  const { name, uid } = machine.node;
  const remover = removerOf(run, machine);
  await run.remember(REMOVING, async () => {
    const { items } = await run.cluster.list(NODES);
    const node = items.find(({ metadata }) => metadata.uid === uid);
    if (!node || isLeaving(node)) throw new Trouble(`someone else took node ${name} before it could be removed`);
    // A drain can take minutes, in which others may have gone. The cordon is ours.
    const reason = whyNotRemove({ ...node, spec: { ...node.spec, unschedulable: false } }, items);
    if (reason) throw new Trouble(`node ${name} was not removed, since it is now ${reason}`);
    return items.filter((each) => each !== node).map(({ metadata }) => metadata.uid);
  });
  await run.perform(REMOVAL, (since) =>
    doOnce(run, REMOVE, () => remover.remove(machine, errandOf(run, name), run.cluster), { since, within }),
  );
}
