import { type HookName, type Providers, SUCCEEDED } from '../../lib/engine/providers.ts';
import type { Lab } from '../../lib/lab/lab-handle.ts';
import { type LabProviderOptions, labProviders } from '../../lib/lab/lab-providers.ts';

type Deeds = Partial<Record<HookName, (node: string) => Promise<unknown>>>;

/** The lab as a provider, with some deeds done otherwise. `calls` lists each deed that was asked for. */
export function labCloud(lab: Lab, deeds: Deeds = {}, options: LabProviderOptions = {}) {
  const real = labProviders(lab, options);
  const calls: string[] = [];
  const hook = (name: HookName) =>
    (deeds[name] ?? real.hook(name)) && {
      mayOnlyStart: false,
      async run(errand) {
        calls.push([name, errand.node].filter(Boolean).join(' '));
        return deeds[name]?.(errand.node).then(() => SUCCEEDED) ?? real.hook(name)?.run(errand);
      },
    };
  const remover = {
    ...real.remover('lab'),
    remove: (_machine, errand) => hook('remove-node')?.run(errand),
    restore: hook('restore-node'),
  };
  return { calls, providers: () => ({ hook, remover: () => remover, removerFor: () => remover }) as Providers };
}
