import type { Node } from './kinds.ts';

const label = (node: Node, key: string): string | undefined => node.metadata.labels?.[key];

export function readyCondition(node: Node): { status: string; lastTransitionTime?: string } | undefined {
  return node.status?.conditions?.find((condition) => condition.type === 'Ready');
}

export function isNodeReady(node: Node): boolean {
  return readyCondition(node)?.status === 'True';
}

export function isControlPlane(node: Node): boolean {
  return ['control-plane', 'master', 'controlplane', 'etcd'].some(
    (role) => label(node, `node-role.kubernetes.io/${role}`) !== undefined,
  );
}

/** What a node is when it is not a Linux machine with a real kubelet. */
export function exoticKind(node: Node): string | undefined {
  const os = label(node, 'kubernetes.io/os');
  if (os !== 'linux') return os === 'windows' ? 'a Windows node' : 'not labelled as a Linux node';
  if (label(node, 'eks.amazonaws.com/compute-type') === 'fargate') return 'a Fargate node';
  if (label(node, 'type') === 'virtual-kubelet') return 'a virtual-kubelet node';
  return undefined;
}

/** Why our pods cannot be placed on a node. */
export function whyUnschedulable(node: Node): string | undefined {
  if (!isNodeReady(node)) return exoticKind(node) ?? 'not Ready';
  if (node.spec?.unschedulable) return 'cordoned';
  const taint = node.spec?.taints?.find(({ effect }) => effect !== 'PreferNoSchedule');
  return exoticKind(node) ?? (taint && `tainted ${taint.key}`);
}

const POOL_LABELS = [
  'eks.amazonaws.com/nodegroup',
  'karpenter.sh/nodepool',
  'alpha.eksctl.io/nodegroup-name',
  'cloud.google.com/gke-nodepool',
  'kubernetes.azure.com/agentpool',
  'kops.k8s.io/instancegroup',
  'eks.amazonaws.com/compute-type',
];

export function poolOf(node: Node): string {
  const named = POOL_LABELS.map((key) => label(node, key)).find(Boolean);
  return named ?? (isControlPlane(node) ? 'control-plane' : 'default');
}
