import { Unfit } from '../base/errors.ts';
import { type Hook, type HookName, type NodeRemover, type Providers, SUCCEEDED } from '../engine/providers.ts';
import { hookRemover } from '../providers/hook-remover.ts';
import type { Lab } from './lab-handle.ts';
import { NODE_KIND_LABEL } from './protocol.ts';

export interface LabProviderOptions {
  /** Without it the lab has no upgrade hook. */
  upgradeTo?: string | undefined;
  /** Deletes the Node first, and cuts its machine's power this much later. */
  kubeletOutlivesMs?: number;
}

const hookOf = (action: (node: string) => Promise<void>): Hook => ({
  mayOnlyStart: false,
  run: ({ node = '' }) => action(node).then(() => SUCCEEDED),
});

/** Hooks and a node remover that act on the lab, in place of a cloud provider. */
export function labProviders(lab: Lab, { upgradeTo, ...removal }: LabProviderOptions = {}): Providers {
  const hooks = {
    upgrade: upgradeTo === undefined ? undefined : hookOf(() => lab.upgrade(upgradeTo)),
    'remove-node': hookOf((node) => lab.removeNode(node, removal)),
    'restore-node': hookOf((node) => lab.startNode(node)),
    'restart-kubelet': hookOf((node) => lab.restartKubelet(node)),
  } satisfies Record<HookName, Hook | undefined>;
  const remover: NodeRemover = {
    ...hookRemover(hooks['remove-node'], hooks['restore-node']),
    name: 'lab',
    async inspect({ metadata }) {
      if (metadata.labels?.[NODE_KIND_LABEL] === 'vm') throw new Unfit("it is the lab's VM, which is slow to replace");
      return {};
    },
  };
  return { hook: (name) => hooks[name], remover: () => remover, removerFor: () => remover };
}
