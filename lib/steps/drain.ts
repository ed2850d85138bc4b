import pLimit from 'p-limit';
import { formatDuration, SECOND } from '../base/duration.ts';
import { Trouble } from '../base/errors.ts';
import { together } from '../base/together.ts';
import { some } from '../base/wording.ts';
import { cordon } from '../cluster/cordons.ts';
import { evict } from '../cluster/evictions.ts';
import type { Patience, Run } from '../engine/run.ts';
import type { Effect, Permission } from '../engine/scenario.ts';
import { CORDONED } from '../invariants/drain-record.ts';
import { EVICTION_ANSWERS } from '../invariants/eviction-record.ts';
import {
  covers,
  movesInDrain,
  PERSISTENT_VOLUMES,
  whyNodeStays,
  whyPodStays,
  whyVolumeStays,
} from '../objects/drain-rules.ts';
import type { EvictionAnswer } from '../objects/eviction-answer.ts';
import { BUDGETS, type Budget, NODES, type Node, PODS, type Pod } from '../objects/kinds.ts';
import { isTerminating } from '../objects/pod-state.ts';
import { qualifiedName, type Target, targetOf } from '../objects/target.ts';

/** The pods and budgets are anyone's, in any namespace. */
export const DRAIN_PERMISSIONS: Permission[] = [
  { resource: NODES, verbs: ['get', 'list', 'patch'] },
  { resource: PODS, verbs: ['list'] },
  { resource: PODS, subresource: 'eviction', verbs: ['create'] },
  { resource: BUDGETS, verbs: ['list'] },
  { resource: PERSISTENT_VOLUMES, verbs: ['list'] },
];

const EVICTIONS_AT_ONCE = 10;
const ASK_AGAIN_MS = 5 * SECOND;

/** Whole objects, which stay in memory: their volumes and annotations decide, and are never recorded. */
export async function podsOn({ cluster }: Run, node: string): Promise<Pod[]> {
  const pods: Pod[] = [];
  for await (const { items } of cluster.pages(PODS, { fieldSelector: `spec.nodeName=${node}` })) pods.push(...items);
  return pods;
}

function whyPodsStay(run: Run, pods: Pod[]): string | undefined {
  const reasons = pods.flatMap((pod) => (pod.metadata.namespace === run.namespace ? [] : (whyPodStays(pod) ?? [])));
  return some(reasons, 3) || undefined;
}

/** Why this node must not be drained. Only reads. */
export async function whyNotDrain(run: Run, node: Node): Promise<string | undefined> {
  const pods = await podsOn(run, node.metadata.name);
  const reason = whyNodeStays(node) ?? whyPodsStay(run, pods);
  if (reason) return reason;
  for await (const { items } of run.cluster.pages(PERSISTENT_VOLUMES)) {
    const held = items.map((volume) => whyVolumeStays(volume, node, pods)).find(Boolean);
    if (held) return held;
  }
  return undefined;
}

/** The node, and the pods that its drain would evict now. Only reads. */
export async function previewDrain(run: Run, { name }: Target): Promise<Effect[]> {
  const pods = (await podsOn(run, name)).filter((pod) => movesInDrain(pod) && !isTerminating(pod));
  const budgets = new Map<string | undefined, Budget[]>();
  for (const namespace of new Set(pods.map(({ metadata }) => metadata.namespace))) {
    budgets.set(namespace, (await run.cluster.list(BUDGETS, { namespace })).items);
  }
  const evictions = pods.map((pod): Effect => {
    const { namespace, name } = pod.metadata;
    const spent = budgets.get(namespace)?.find((each) => covers(each, pod) && !each.status?.disruptionsAllowed);
    const detail = spent && `its budget ${spent.metadata.name} allows no disruption now`;
    return { action: 'evict', kind: PODS.kind, namespace, name, detail };
  });
  return [{ action: 'drain', kind: NODES.kind, name }, ...evictions];
}

async function blockerOf(run: Run, pod: Pod, answer: EvictionAnswer | undefined): Promise<string> {
  const name = `pod ${qualifiedName(pod.metadata)}`;
  if (isTerminating(pod)) return `${name} is still Terminating`;
  if (answer?.outcome !== 'budget-spent')
    return `${name} was not evicted${answer?.message ? `: ${answer.message}` : ''}`;
  const budgets = await run.cluster.list(BUDGETS, { namespace: pod.metadata.namespace });
  const budget = budgets.items.find((each) => covers(each, pod));
  if (!budget) return `${name} is held by a disruption budget`;
  const { currentHealthy, desiredHealthy } = budget.status ?? {};
  return `${name} is held by the disruption budget ${budget.metadata.name} (${currentHealthy} healthy, ${desiredHealthy} needed)`;
}

/**
 * Cordons the node and evicts its pods, as far as their budgets allow, until they are gone. Throws a Trouble that names
 * whatever stands in the way. Clean-up lifts the cordon. False when `mayGoOn`, which is asked before each round of
 * evictions, ended it early.
 */
export async function drain(
  run: Run,
  target: Target,
  patience: Patience,
  mayGoOn: () => Promise<boolean> = async () => true,
): Promise<boolean> {
  const refuse = (reason: string | undefined): void => {
    if (reason) throw new Trouble(`node ${target.name} was not drained: ${reason}`);
  };
  await run.perform(CORDONED, async () => {
    const node = await run.cluster.get(NODES, target);
    refuse(node?.metadata.uid === target.uid ? await whyNotDrain(run, node) : 'someone else removed it');
    await cordon(run.cluster, target, run.namespace);
  });

  const answers = new Map<string, EvictionAnswer & { againAt: number }>();
  const inTurn = pLimit(EVICTIONS_AT_ONCE);
  let staying: Pod[] = [];
  let isGivenUp = false;

  async function ask(pod: Target): Promise<void> {
    if (run.clock.now() < (answers.get(pod.uid)?.againAt ?? 0)) return;
    const answer = await run.read(EVICTION_ANSWERS, pod.uid, () => evict(run.cluster, pod));
    // A namespace that is being deleted refuses evictions, and its pods go anyway.
    if (answer.outcome === 'denied' && !/is being terminated/.test(answer.message))
      refuse(`the eviction of pod ${qualifiedName(pod)} was refused: ${answer.message}`);
    const pause = answer.retryAfterMs ?? (answer.outcome === 'budget-spent' ? ASK_AGAIN_MS : 0);
    answers.set(pod.uid, { ...answer, againAt: run.clock.now() + pause });
  }

  async function isOver(): Promise<boolean> {
    isGivenUp = !(await mayGoOn());
    if (isGivenUp) return true;
    const node = await run.cluster.get(NODES, target);
    // Names are reused: the pods on a successor are not ours to evict.
    if (node?.metadata.uid !== target.uid) refuse('someone else removed it');
    // The pods would come back, and be evicted over and over.
    if (!node?.spec?.unschedulable) refuse('someone else lifted its cordon');
    const pods = await podsOn(run, target.name);
    // A pod can arrive between the check and the cordon.
    refuse(whyPodsStay(run, pods));
    staying = pods.filter(movesInDrain);
    await together(staying.filter((pod) => !isTerminating(pod)).map((pod) => inTurn(() => ask(targetOf(pod)))));
    return staying.length === 0;
  }

  if (await run.poll(isOver, { ...patience, every: SECOND })) return !isGivenUp;
  // Ours come last, so that a short list names the pods that their owners must look at.
  const rank = ({ metadata }: Pod): number => Number(metadata.namespace === run.namespace);
  staying.sort((a, b) => rank(a) - rank(b));
  const blockers = await together(
    staying.map((pod) => inTurn(() => blockerOf(run, pod, answers.get(pod.metadata.uid)))),
  );
  throw new Trouble(`node ${target.name} was not drained in ${formatDuration(patience.within)}: ${some(blockers, 3)}`, {
    remedy: 'Give that workload room to move, or leave its nodes out of --nodes.',
  });
}
