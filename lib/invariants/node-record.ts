import { NODES, type Node } from '../objects/kinds.ts';
import { isTerminating } from '../objects/pod-state.ts';
import { watchOf } from '../timeline/entries.ts';

export const ALL_NODES = watchOf('nodes', NODES);

const LEAVING_TAINTS = [
  'ToBeDeletedByClusterAutoscaler',
  'karpenter.sh/disrupted',
  'karpenter.sh/disruption',
  'node.cloudprovider.kubernetes.io/shutdown',
];

export function isLeaving(node: Node): boolean {
  return isTerminating(node) || (node.spec?.taints ?? []).some(({ key }) => LEAVING_TAINTS.includes(key));
}
