import type { KubeObject, Pod } from './kinds.ts';
import { controllerOf } from './ownership.ts';

/** What is recorded of a Deployment, a StatefulSet or a DaemonSet. */
export interface Controller extends KubeObject {
  spec?: {
    replicas?: number;
    paused?: boolean;
    templateDigest?: string;
    updateStrategy?: { type?: string; rollingUpdate?: { partition?: number } };
  };
  status?: {
    observedGeneration?: number;
    readyReplicas?: number;
    updatedReplicas?: number;
    currentRevision?: string;
    updateRevision?: string;
    updatedNumberScheduled?: number;
    desiredNumberScheduled?: number;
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

/** A pod's controller, in the words of `describeObject`. A Deployment names each ReplicaSet after itself and the hash. */
export function describeController(pod: Pod): string | undefined {
  const { metadata } = pod;
  const owner = controllerOf(pod);
  if (!owner) return undefined;
  const suffix = `-${metadata.labels?.['pod-template-hash']}`;
  return owner.kind === 'ReplicaSet' && owner.name.endsWith(suffix)
    ? `Deployment ${metadata.namespace}/${owner.name.slice(0, -suffix.length)}`
    : `${owner.kind} ${metadata.namespace}/${owner.name}`;
}
