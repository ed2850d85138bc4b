import { held } from '../../lib/engine/judging/invariant.ts';
import { scenario } from '../../lib/engine/trial/scenario.ts';
import { arrange } from '../../lib/engine/trial/step.ts';

const anything = { id: 'anything', guarantee: 'the steps are what is tested', kind: 'safety', judge: () => held('') };

export const kindFor = ({ needs }) =>
  needs?.allow?.some((each) => each !== 'kubelet-api') ? 'disruptive' : 'harmless';

/**
 * A scenario made of the given steps, for tests of the engine. Plain functions become steps `Step 1` and on. `undo`
 * belongs to the first.
 */
export function scenarioOf(steps, { undo, ...more } = {}) {
  const named = steps.map((step, index) => (typeof step === 'function' ? arrange(`Step ${index + 1}`, step) : step));
  if (undo) named[0] = { ...(named[0] ?? arrange('Do nothing', async () => {})), undo: undo() };
  return scenario({
    name: 'probe',
    summary: 'A test.',
    kind: kindFor(more),
    params: {},
    steps: () => named,
    invariants: () => [anything],
    ...more,
  });
}
