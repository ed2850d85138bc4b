import { shellCommand } from '../../base/shell.ts';
import { plural } from '../../base/wording.ts';
import type { Pod } from '../../kubernetes/objects/kinds.ts';
import {
  type ContainerStatus,
  cannotPull,
  containersOf,
  isReady,
  podCondition,
  podState,
  waitingReason,
} from '../../kubernetes/objects/pod-state.ts';
import { isBackingOff, isLive } from '../../kubernetes/objects/workload-state.ts';
import { isRemoval } from './lives.ts';
import { wasReleased } from './releases.ts';
import type { Transition } from './transitions.ts';

/** Why a workload is short of pods, as the cluster reports it, and what to do. */
export interface Cause {
  cause: string;
  remedy: string;
}

export const namePod = ({ metadata, spec }: Pod): string =>
  `pod ${metadata.name}${spec?.nodeName ? ` on ${spec.nodeName}` : ''}`;

const kubectl = ({ metadata }: Pod, ...words: string[]): string =>
  shellCommand(['kubectl', '-n', metadata.namespace ?? '', ...words, metadata.name]);

const DISRUPTIONS: Record<string, string> = {
  EvictionByEvictionAPI: 'was evicted',
  PreemptionByScheduler: 'was preempted',
  DeletionByTaintManager: 'was deleted because of a NoExecute taint on its node',
  DeletionByPodGC: 'was lost with its node',
  TerminationByKubelet: 'was stopped by its kubelet',
};

/** As in "was evicted". */
export function describeLoss({ pod, change, isUnseen }: Transition): string {
  const disruption = podCondition(pod, 'DisruptionTarget');
  const reason = disruption?.status === 'True' ? (disruption.reason ?? '') : undefined;
  if (reason !== undefined) return DISRUPTIONS[reason] ?? `was disrupted (${reason})`;
  if (wasReleased(pod)) return "was relabelled out of its controller's selector";
  if (isRemoval(change)) return isUnseen ? 'was deleted during a gap in the recording' : 'was deleted';
  if (isReady(pod)) return 'was not Ready for a time during a gap in the recording';
  const exit = pod.status?.containerStatuses?.find(({ state }) => state?.terminated)?.state?.terminated;
  return exit ? `exited with code ${exit.exitCode}` : 'stopped being Ready';
}

const refusedPods = (message: string): Cause => ({
  cause: `its controller could not create a pod: ${message}`,
  remedy: 'Repair or relax the admission webhook, policy or quota that refuses its pods.',
});

export const logsRemedy = (pod: Pod, container: string): string =>
  `See why it crashes: ${kubectl(pod, 'logs', '--previous', '-c', container)}`;

const isDown = (container: ContainerStatus): boolean =>
  isBackingOff(container) || (!container.ready && Boolean(container.state?.terminated?.exitCode));

function crashOf(pod: Pod, hasCrashed = isDown): Cause | undefined {
  const crashed = containersOf(pod).find(hasCrashed);
  if (!crashed) return undefined;
  const exit = crashed.state?.terminated ?? crashed.lastState?.terminated;
  const how = [
    isBackingOff(crashed) && 'CrashLoopBackOff',
    exit && `exit code ${exit.exitCode}`,
    exit?.reason === 'OOMKilled' && exit.reason,
    plural(crashed.restartCount, 'restart'),
  ];
  return {
    cause: `container ${crashed.name} of ${namePod(pod)} crashed (${how.filter(Boolean).join(', ')})`,
    remedy: logsRemedy(pod, crashed.name),
  };
}

function whyNotReady(pod: Pod): Cause | undefined {
  const cause = `${namePod(pod)} was ${podState(pod)}`;
  if (podCondition(pod, 'PodScheduled')?.status === 'False') {
    return { cause, remedy: 'Make its pods schedulable: add node capacity, or relax their affinity or requests.' };
  }
  if (cannotPull(pod))
    return { cause, remedy: "Correct the image or the node's access to its registry, or roll back." };
  const isStuck = /Err/.test(waitingReason(pod)?.reason ?? '');
  return crashOf(pod) ?? (isStuck ? { cause, remedy: seeEvents(pod) } : undefined);
}

export const seeEvents = (pod: Pod): string => `See its events: ${kubectl(pod, 'describe', 'pod')}`;

/** The latest reason that the cluster gave for a pod not being Ready. `states` are in the order seen. */
export function causeIn(states: readonly Pod[], refusal: string | undefined): Cause | undefined {
  const stuck = states.findLast((pod) => isLive(pod) && !isReady(pod) && whyNotReady(pod));
  return stuck ? whyNotReady(stuck) : refusal === undefined ? undefined : refusedPods(refusal);
}

/** For a workload that is short of ready pods now, and has these. One may have `restarted` just now. */
export function causeOfShortfall(pods: readonly Pod[], refusal: string | undefined, restarted?: Pod): Cause {
  const unready = pods.find((pod) => !isReady(pod));
  const plain = unready
    ? { cause: `${namePod(unready)} was ${podState(unready)}`, remedy: seeEvents(unready) }
    : { cause: 'nothing created the missing pods', remedy: 'Check that its controller or operator is running.' };
  return causeIn(pods, refusal) ?? (restarted && crashOf(restarted, ({ restartCount }) => restartCount > 0)) ?? plain;
}
