import type { KubeObject, Pod } from './kinds.ts';
import { type ContainerStatus, containersOf, isFinished, isTerminating } from './pod-state.ts';
import { CONTROLLER_KINDS, type Controller } from './revisions.ts';

export function isLive(pod: Pod): boolean {
  return !isTerminating(pod) && !isFinished(pod);
}

export function wantedBy(controller: Controller): number {
  if (isTerminating(controller)) return 0;
  return (controller.kind === 'DaemonSet' ? controller.status?.desiredNumberScheduled : controller.spec?.replicas) ?? 0;
}

export function readyOf({ status }: Controller): number {
  return status?.numberReady ?? status?.readyReplicas ?? 0;
}

/** Whether it may have pods of an earlier template: its status says so, or is out of date. */
export function hasOldPods({ kind = '', metadata, status = {} }: Controller): boolean {
  if (!CONTROLLER_KINDS.includes(kind)) return false;
  if ((status.observedGeneration ?? 0) < (metadata.generation ?? 0)) return true;
  const updated = status.updatedNumberScheduled ?? status.updatedReplicas ?? 0;
  return updated < (status.currentNumberScheduled ?? status.replicas ?? 0);
}

export function isRolledOut(controller: Controller): boolean {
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
