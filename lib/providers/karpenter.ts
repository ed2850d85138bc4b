import { Unfit } from '../base/errors.ts';
import { type NodeRemover, SUCCEEDED } from '../engine/providers.ts';
import { NODES, type Node } from '../kubernetes/objects/kinds.ts';

export const KARPENTER_FINALIZER = 'karpenter.sh/termination';
const POOL_LABELS = ['karpenter.sh/nodepool', 'karpenter.sh/provisioner-name'];

export function isKarpenters({ metadata }: Node): boolean {
  return POOL_LABELS.some((key) => metadata.labels?.[key] !== undefined);
}

/** Deletes the Node, which Karpenter's finalizer holds until the machine is gone. A replacement comes only on demand. */
export const karpenterRemover: NodeRemover = {
  name: 'karpenter',
  async inspect({ metadata }) {
    if (metadata.finalizers?.includes(KARPENTER_FINALIZER)) return {};
    throw new Unfit(`it lacks the finalizer ${KARPENTER_FINALIZER}, so deleting it would leave its machine running`);
  },
  async remove({ node }, _input, cluster) {
    await cluster.delete(NODES, node);
    return SUCCEEDED;
  },
};
