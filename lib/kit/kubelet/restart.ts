import { formatDuration, SECOND } from '../../base/duration.ts';
import { Trouble, Unfit } from '../../base/errors.ts';
import { OUR_PODS } from '../../engine/judging/pods.ts';
import type { Outcome } from '../../engine/providers.ts';
import type { Run } from '../../engine/trial/run.ts';
import type { Effect, Means, Permission, PodSecurity } from '../../engine/trial/scenario.ts';
import { EVENTS, NODES, PODS } from '../../kubernetes/objects/kinds.ts';
import { type Target, targetOf } from '../../kubernetes/objects/target.ts';
import { markOf } from '../../timeline/entries.ts';
import { awaitDeed, type Deed, errandOf, startDeed } from '../hooks/deeds.ts';
import { EXEC_PERMISSION } from '../pods/commands.ts';
import { chooseNodes, PLACEMENT_PERMISSIONS } from '../pods/placement.ts';
import { awaitPods, createPods, podsIn } from '../pods/steps.ts';
import {
  EARLIER_STARTS,
  KUBELET_BACK,
  KUBELET_RESTART,
  KUBELET_STARTS,
  RESTART_DOUBT,
  RESTARTED_NODE,
} from './record.ts';
import { findKubelet, killKubelet, type Process, signallerPod, USE_A_HOOK } from './signal.ts';

/** A Node has no namespace, so its events go here. */
const NODE_EVENTS = 'default';
const HOOK = 'restart-kubelet';
const RESTART: Deed = { name: HOOK };
const SIGNAL = markOf<{ signaller: Target; kubelet: Process }>('signal');

/**
 * A kubelet keeps a container's readiness across a restart (KEP-4781) only if the container started more than 10 s
 * before the kubelet did: see `kubeletRestartGracePeriod` in Kubernetes' pkg/kubelet/prober.
 */
const CONTAINER_AGE_MS = 12 * SECOND;
/** A container in a crash loop never gets old. */
const MOST_AGEING_ROUNDS = 3;

export const RESTART_PERMISSIONS: Permission[] = [
  ...PLACEMENT_PERMISSIONS,
  { resource: PODS, verbs: ['create'] },
  { resource: EVENTS, verbs: ['list', 'watch'], namespace: NODE_EVENTS },
  { ...EXEC_PERMISSION, allowance: 'privileged' },
];

/** A hook is preferred, since it needs no privilege. */
export function restartPodSecurity({ allows, hasHook }: Means): PodSecurity {
  return allows('privileged') && !hasHook(HOOK) ? 'privileged' : 'restricted';
}

export async function needsWayToRestart(run: Run): Promise<void> {
  if (!run.nodes) throw new Unfit('it needs --nodes, to say whose kubelet may be restarted');
  if (run.providers.hook(HOOK) || run.allows('privileged')) return;
  throw new Unfit(`it needs a way to restart a kubelet: add privileged to --allow, or ${USE_A_HOOK}`);
}

/** Chooses, once, one of the selected nodes with room for these pods. */
export async function chooseKubelet(run: Run, pods: number): Promise<Target> {
  const chosen = await run.remember(RESTARTED_NODE, async () => {
    const [name = ''] = await chooseNodes(run, { podsEach: pods, podsInAll: pods, nodes: 1, labelSelector: run.nodes });
    const node = await run.cluster.get(NODES, { name });
    if (!node) throw new Trouble(`node ${name} went before its kubelet could be restarted`);
    if (!run.providers.hook(HOOK) && /k3s/.test(node.status?.nodeInfo?.kubeletVersion ?? '')) {
      throw new Unfit(`${name} runs k3s, whose kubelet is no process of its own: ${USE_A_HOOK}`);
    }
    run.say(`chose node ${name}`);
    return targetOf(node);
  });
  return chosen.value;
}

export async function previewRestart(run: Run, pods: number): Promise<Effect[]> {
  const { name } = await chooseKubelet(run, pods);
  const means = run.providers.hook(HOOK) ? `the ${HOOK} hook` : 'a signal from a privileged pod';
  return [{ action: 'restart', kind: 'Node', name, detail: `its kubelet only, by ${means}` }];
}

/** Without a hook, starts the privileged pod and has it find the kubelet. Signals nothing. */
export async function prepareSignal(run: Run, within: number): Promise<void> {
  if (run.providers.hook(HOOK)) return;
  await run.remember(SIGNAL, async () => {
    const workload = signallerPod(run.recall(RESTARTED_NODE).value.name);
    await createPods(run, 1, workload);
    const [signaller] = (await awaitPods(run, { pods: () => podsIn(run, workload.role), count: 1, within })) as [
      Target,
    ];
    return { signaller, kubelet: await findKubelet(run, signaller) };
  });
}

async function runningContainers(run: Run): Promise<string[]> {
  const { name } = run.recall(RESTARTED_NODE).value;
  await run.sync();
  return run
    .objects(OUR_PODS)
    .filter(({ spec }) => spec?.nodeName === name)
    .flatMap(({ status }) => [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])])
    .flatMap(({ state, containerID }) => (state?.running && containerID ? [containerID] : []));
}

/**
 * Waits until our containers on the chosen node are too old for a new kubelet to take them for new. Their age counts
 * from when we saw them running, since `startedAt` is by the node's clock.
 */
export async function ageContainers(run: Run): Promise<void> {
  let aged: string[] = [];
  for (let round = 1; round <= MOST_AGEING_ROUNDS; round++) {
    const seen = await run.remember(markOf<string[]>(`running-containers-${round}`), () => runningContainers(run));
    if (seen.value.every((container) => aged.includes(container))) return;
    await run.hold({ since: seen, within: CONTAINER_AGE_MS });
    aged = seen.value;
  }
}

function restart(run: Run, node: string): Promise<Outcome> {
  const signal = run.marked(SIGNAL)?.value;
  if (signal) return killKubelet(run, signal.signaller, signal.kubelet);
  const hook = run.providers.hook(HOOK);
  if (!hook) throw new Trouble(`the ${HOOK} hook was taken out of the configuration during the run`);
  return hook.run(errandOf(run, node));
}

const startsSeen = (run: Run): string[] => run.objects(KUBELET_STARTS).map(({ metadata }) => metadata.uid);

/** Restarts the chosen kubelet, at most once. */
export async function restartKubelet(run: Run, within: number): Promise<void> {
  const { name, uid } = run.recall(RESTARTED_NODE).value;
  // kube-proxy reports its starts on the Node too.
  const fieldSelector = `involvedObject.kind=Node,involvedObject.name=${name},reason=Starting,source=kubelet`;
  await run.watch(KUBELET_STARTS, { namespace: NODE_EVENTS, fieldSelector });
  await run.remember(EARLIER_STARTS, async () => {
    const node = await run.cluster.get(NODES, { name });
    if (node?.metadata.uid !== uid) throw new Trouble(`node ${name} went before its kubelet could be restarted`);
    await run.sync();
    return startsSeen(run);
  });
  await run.perform(KUBELET_RESTART, async (since) => {
    await startDeed(run, RESTART, () => restart(run, name));
    const ended = await awaitDeed(run, RESTART, { since, within });
    if (ended.state === 'succeeded') return;
    if (ended.state === 'unanswered') return run.remember(RESTART_DOUBT, () => ended.why);
    const failure = ended.state === 'failed' ? ended : undefined;
    const why = failure?.why ?? `that had not ended after ${formatDuration(within)}, and was left running`;
    throw new Trouble(`could not restart the kubelet of ${name}: ${why}`, {
      remedy: `Check that the kubelet of ${name} is running. ${failure?.remedy ?? ''}`.trim(),
    });
  });
}

export async function awaitKubelet(run: Run, within: number): Promise<void> {
  const earlier = run.recall(EARLIER_STARTS).value;
  const hasStarted = (): boolean => startsSeen(run).some((uid) => !earlier.includes(uid));
  await run.remember(KUBELET_BACK, () => run.until(hasStarted, { since: run.recall(KUBELET_RESTART), within }));
}
