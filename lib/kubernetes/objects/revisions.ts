import type { KubeObject, Pod } from './kinds.ts';
import { controllerOf } from './ownership.ts';

interface Strategy {
  type?: string;
  rollingUpdate?: { partition?: number; maxUnavailable?: number | string; maxSurge?: number | string };
}

/** What is recorded of a Deployment, a StatefulSet, a DaemonSet or a ReplicaSet. */
export interface Controller extends KubeObject {
  spec?: {
    replicas?: number;
    paused?: boolean;
    templateDigest?: string;
    strategy?: Strategy;
    updateStrategy?: Strategy;
  };
  status?: {
    observedGeneration?: number;
    replicas?: number;
    readyReplicas?: number;
    updatedReplicas?: number;
    currentRevision?: string;
    updateRevision?: string;
    currentNumberScheduled?: number;
    updatedNumberScheduled?: number;
    desiredNumberScheduled?: number;
    numberReady?: number;
  };
}

export const CONTROLLER_KINDS = ['Deployment', 'StatefulSet', 'DaemonSet'];

/** As in "StatefulSet shop/db". */
export function describeObject({ kind, metadata }: KubeObject): string {
  return `${kind} ${metadata.namespace}/${metadata.name}`;
}

/** Which version of its controller's template a pod was made from. */
export function revisionOf({ metadata }: Pod): string | undefined {
  return metadata.labels?.['controller-revision-hash'] ?? metadata.labels?.['pod-template-hash'];
}

/** The name of a pod's Deployment, which names each ReplicaSet after itself and the hash. */
export function deploymentOf(pod: Pod): string | undefined {
  const owner = controllerOf(pod);
  const suffix = `-${pod.metadata.labels?.['pod-template-hash']}`;
  return owner?.kind === 'ReplicaSet' && owner.name.endsWith(suffix) ? owner.name.slice(0, -suffix.length) : undefined;
}

/** A pod's controller, in the words of `describeObject`. */
export function describeController(pod: Pod): string | undefined {
  const deployment = deploymentOf(pod);
  const owner = deployment ? { kind: 'Deployment', name: deployment } : controllerOf(pod);
  return owner && `${owner.kind} ${pod.metadata.namespace}/${owner.name}`;
}
