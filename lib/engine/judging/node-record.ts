import { SECOND } from '../../base/duration.ts';
import { type Lease, NODES, type Node } from '../../kubernetes/objects/kinds.ts';
import { isTerminating } from '../../kubernetes/objects/pod-state.ts';
import { watchOf } from '../../timeline/entries.ts';

export const ALL_NODES = watchOf('nodes', NODES);

export const NODE_LEASE_NAMESPACE = 'kube-node-lease';

/** A kubelet renews its Lease four times in this duration, so none in that time means that it has stopped. */
export const termOf = (lease: Lease): number => (lease.spec?.leaseDurationSeconds ?? 40) * SECOND;

const AUTOSCALER_TAINTS = ['ToBeDeletedByClusterAutoscaler', 'karpenter.sh/disrupted', 'karpenter.sh/disruption'];
const SHUTDOWN_TAINT = 'node.cloudprovider.kubernetes.io/shutdown';

const hasTaint = ({ spec }: Node, keys: string[]): boolean =>
  (spec?.taints ?? []).some(({ key }) => keys.includes(key));

export const isTakenByAutoscaler = (node: Node): boolean => hasTaint(node, AUTOSCALER_TAINTS);

export function isLeaving(node: Node): boolean {
  return isTerminating(node) || isTakenByAutoscaler(node) || hasTaint(node, [SHUTDOWN_TAINT]);
}
