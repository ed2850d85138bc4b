import { NODES, type Node } from '../objects/kinds.ts';
import { isTerminating } from '../objects/pod-state.ts';
import { watchOf } from '../timeline/entries.ts';

export const ALL_NODES = watchOf('nodes', NODES);

const AUTOSCALER_TAINTS = ['ToBeDeletedByClusterAutoscaler', 'karpenter.sh/disrupted', 'karpenter.sh/disruption'];
const SHUTDOWN_TAINT = 'node.cloudprovider.kubernetes.io/shutdown';

const hasTaint = ({ spec }: Node, keys: string[]): boolean =>
  (spec?.taints ?? []).some(({ key }) => keys.includes(key));

export const isTakenByAutoscaler = (node: Node): boolean => hasTaint(node, AUTOSCALER_TAINTS);

export function isLeaving(node: Node): boolean {
  return isTerminating(node) || isTakenByAutoscaler(node) || hasTaint(node, [SHUTDOWN_TAINT]);
}
