import { SECOND } from '../../base/duration.ts';
import { Trouble } from '../../base/errors.ts';
import { some } from '../../base/wording.ts';
import { isLeaving, NODE_LEASE_NAMESPACE } from '../../engine/judging/node-record.ts';
import type { Machine } from '../../engine/providers.ts';
import type { Patience, Run } from '../../engine/trial/run.ts';
import { awaitDisplaced, displacedFrom, type RecoveryLimits } from '../../kit/drain/displaced.ts';
import {
  BEFORE_REMOVAL,
  describeLack,
  LACKING,
  NODES_AWAITED,
  RESTORE_UNANSWERED,
  RESTORING,
} from '../../kit/drain/record.ts';
import { awaitDeed, type Deed, deedState, doOnce, errandOf } from '../../kit/hooks/deeds.ts';
import { uncordon } from '../../kubernetes/client/cordons.ts';
import { LEASES, NODES, type Node } from '../../kubernetes/objects/kinds.ts';
import { isNodeReady } from '../../kubernetes/objects/node-state.ts';
import { isTerminating } from '../../kubernetes/objects/pod-state.ts';
import { type Mark, markOf } from '../../timeline/entries.ts';
import { CHOSEN_MACHINE, REMOVE, REMOVING, removerOf } from './removal.ts';

const LAST_RENEWAL = markOf<string | undefined>('renewal-at-restore');
const RESTORE: Deed = { name: 'restore-node' };
const RESTORE_AGAIN: Deed = { name: 'restore-node-again' };
const RESTORING_AGAIN = markOf<boolean>('restoring-again');
const NODES_AWAITED_AGAIN = markOf('nodes-awaited-again');
const RECOVERED = markOf('recovered');

async function readyNodes({ cluster }: Run): Promise<Node[]> {
  return (await cluster.list(NODES)).items.filter((node) => isNodeReady(node) && !isLeaving(node));
}

const among = (nodes: Node[], providerIds: string[] = []): Node[] =>
  nodes.filter(({ spec }) => providerIds.includes(spec?.providerID ?? ''));

/** Notes, before the drain, what `recover` must see again. */
export function noteHealth(run: Run): Promise<unknown> {
  const { node, group } = run.recall(CHOSEN_MACHINE).value;
  return run.remember(BEFORE_REMOVAL, async () => {
    const nodes = await readyNodes(run);
    const workloads = await displacedFrom(run, node.name);
    return { workloads, readyInGroup: among(nodes, group?.members).length, nodes: nodes.length };
  });
}

/** A Node stays Ready for a while after its machine has stopped, so the old one counts only if it renews again. */
async function isAlive(run: Run, { node }: Machine): Promise<boolean> {
  const lease = await run.cluster.get(LEASES, { namespace: NODE_LEASE_NAMESPACE, name: node.name });
  const renewTime = lease?.spec?.renewTime;
  return renewTime !== (await run.remember(LAST_RENEWAL, () => renewTime)).value;
}

async function lackingNodes(run: Run, machine: Machine): Promise<string[]> {
  const nodes = await readyNodes(run);
  const group = await removerOf(run, machine).groupOf?.(machine);
  if (group) {
    // An autoscaler may have resized it in the meantime.
    const wanted = Math.min(group.desired, run.recall(BEFORE_REMOVAL).value.readyInGroup);
    // The group's account of an instance can lag behind its termination.
    const isDoomed = (await deedState(run, REMOVE)).state === 'succeeded';
    const ready = among(nodes, group.members).filter(
      ({ metadata }) => !isDoomed || metadata.uid !== machine.node.uid,
    ).length;
    return ready < wanted ? [`the group ${machine.group?.name} had ${ready} of ${wanted} nodes Ready`] : [];
  }
  const others = new Set(run.recall(REMOVING).value);
  for (const { metadata } of nodes.filter((node) => !others.has(node.metadata.uid))) {
    if (metadata.uid !== machine.node.uid || (await isAlive(run, machine))) return [];
  }
  return [`no node was Ready in the place of ${machine.node.name}`];
}

/** Waits for the nodes, marks that, and waits as long again for the workloads. Returns what is still lacking. */
async function awaitRecovery(run: Run, patience: Patience & { settle: number }, nodesAwaited: Mark): Promise<string[]> {
  const machine = run.recall(CHOSEN_MACHINE).value;
  const before = run.recall(BEFORE_REMOVAL).value;
  // Each look is a few lists, and for a group a call to its cloud.
  const every = Math.max(before.readyInGroup > 0 ? 5 * SECOND : SECOND, before.nodes * 50);
  let nodes: string[] = [];
  const areBack = async (): Promise<boolean> => {
    nodes = (await run.read(LACKING, 'nodes', () => lackingNodes(run, machine))).map(describeLack);
    return nodes.length === 0;
  };
  if (run.recall(RESTORING).value.isReplaced) await run.poll(areBack, { ...patience, every });
  const since = await run.remember(nodesAwaited, () => undefined);
  const workloads = await awaitDisplaced(run, before.workloads, { ...patience, since, every });
  const lacking = [...nodes, ...workloads];
  if (lacking.length === 0) await run.remember(RECOVERED, () => undefined);
  return lacking;
}

/** Brings a machine back if one may have gone, and waits for nodes and workloads. Returns what is still lacking. */
export async function recover(run: Run, { recovery: within, settle }: RecoveryLimits): Promise<string[]> {
  if (!run.marked(BEFORE_REMOVAL) || run.marked(RECOVERED)) return [];
  const machine = run.recall(CHOSEN_MACHINE).value;
  const { restore } = removerOf(run, machine);
  const mayBeGone = run.marked(REMOVING) !== undefined;

  const restoring = await run.remember(RESTORING, async () => {
    // A restore must not overtake the removal that it undoes.
    if ((await awaitDeed(run, REMOVE, { within })).state === 'running') {
      throw new Trouble(`the removal of ${machine.node.name} is still running, so nothing was restored`);
    }
    return { isReplaced: mayBeGone && Boolean(restore ?? machine.group) };
  });
  const patience = { since: restoring, within, settle };
  // First, since it needs no answer from the cluster.
  if (mayBeGone && restore) {
    await doOnce(run, RESTORE, () => restore.run(errandOf(run, machine.node.name)), patience);
    if ((await deedState(run, RESTORE)).state === 'unanswered') await run.remember(RESTORE_UNANSWERED, () => undefined);
  }
  if (mayBeGone && !restoring.value.isReplaced) run.note(`Nothing was asked to replace node ${machine.node.name}`);
  await uncordon(run.cluster, machine.node, run.namespace);

  return awaitRecovery(run, patience, NODES_AWAITED);
}

/**
 * The one deed that may be done twice. When the hook's answer was lost and the whole wait brought no node, it most
 * likely never ran, and nothing else would bring the machine back. Undefined when there is no such doubt.
 */
async function restoreAgain(run: Run, { recovery: within, settle }: RecoveryLimits): Promise<string[] | undefined> {
  if (!run.marked(RESTORE_UNANSWERED)) return undefined;
  const machine = run.recall(CHOSEN_MACHINE).value;
  const { restore } = removerOf(run, machine);
  const since = await run.remember(RESTORING_AGAIN, async () => (await lackingNodes(run, machine)).length > 0);
  if (!restore || !since.value) return undefined;
  run.note(`Clean-up then ran ${RESTORE.name} again, since no node had come in the place of ${machine.node.name}`);
  await doOnce(run, RESTORE_AGAIN, () => restore.run(errandOf(run, machine.node.name)), { since, within });
  return awaitRecovery(run, { since, within, settle }, NODES_AWAITED_AGAIN);
}

/** For a scenario's `undo`: what has not recovered makes the clean-up incomplete. */
export async function ensureRecovered(run: Run, limits: RecoveryLimits): Promise<void> {
  let lacking = await recover(run, limits);
  if (lacking.length > 0) lacking = (await restoreAgain(run, limits)) ?? lacking;
  if (lacking.length > 0) throw new Trouble(`the cluster has not recovered: ${some(lacking)}`);
  if (!run.marked(REMOVING)) return;
  const { node } = run.recall(CHOSEN_MACHINE).value;
  const left = await run.cluster.get(NODES, node);
  if (left?.metadata.uid === node.uid && isTerminating(left)) {
    throw new Trouble(`node ${node.name} is still being deleted, held by ${some(left.metadata.finalizers ?? [])}`);
  }
}
