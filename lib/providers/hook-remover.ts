import type { Hook, NodeRemover } from '../engine/providers.ts';

export function hookRemover(remove: Hook, restore: Hook | undefined): NodeRemover {
  return { name: 'hook', inspect: async () => ({}), remove: (_machine, input) => remove.run(input), restore };
}
