import type { KubeObject, Pod } from './kinds.ts';
import { type ContainerStatus, containersOf, isFinished, isTerminating } from './pod-state.ts';
import { type Controller, describeController } from './revisions.ts';
import { qualifiedName } from './target.ts';

export type Scaled = Controller & { status?: { replicas?: number; readyReplicas?: number; numberReady?: number } };

/** A pod with no controller is a workload of its own. A Job's pod is of none: it is meant to end, and may retry. */
export function workloadOf(pod: Pod): string | undefined {
  const name = describeController(pod) ?? `pod ${qualifiedName(pod.metadata)}`;
  return name.startsWith('Job ') ? undefined : name;
}

export function isLive(pod: Pod): boolean {
  return !isTerminating(pod) && !isFinished(pod);
}

export function wantedBy(controller: Scaled): number {
  if (isTerminating(controller)) return 0;
  return (controller.kind === 'DaemonSet' ? controller.status?.desiredNumberScheduled : controller.spec?.replicas) ?? 0;
}

export function readyOf({ status }: Scaled): number {
  return status?.numberReady ?? status?.readyReplicas ?? 0;
}

export function isRolledOut(controller: Scaled): boolean {
  const { observedGeneration = 0, updatedReplicas, updatedNumberScheduled, replicas = 0 } = controller.status ?? {};
  const wanted = wantedBy(controller);
  const heldBack = controller.spec?.updateStrategy?.rollingUpdate?.partition ?? 0;
  return (
    observedGeneration >= (controller.metadata.generation ?? 0) &&
    (updatedNumberScheduled ?? updatedReplicas ?? 0) >= wanted - heldBack &&
    readyOf(controller) >= wanted &&
    (controller.kind === 'DaemonSet' || replicas <= wanted)
  );
}

export function isBackingOff({ state }: ContainerStatus): boolean {
  return state?.waiting?.reason === 'CrashLoopBackOff';
}

export function restartsOf(pod: Pod): number {
  return containersOf(pod).reduce((sum, { restartCount }) => sum + restartCount, 0);
}

export const isPod = (object: KubeObject): object is Pod => object.kind === 'Pod';
