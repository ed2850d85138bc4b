import { held } from '../../lib/engine/judging/invariant.ts';
import { arrange, scenario } from '../../lib/engine/trial/scenario.ts';

const anything = { id: 'anything', guarantee: 'the steps are what is tested', kind: 'safety', judge: () => held('') };

/** A scenario made of the given steps, for tests of the engine. Plain functions become steps `Step 1` and on. */
export function scenarioOf(steps, more = {}) {
  const named = steps.map((step, index) => (typeof step === 'function' ? arrange(`Step ${index + 1}`, step) : step));
  return scenario({
    name: 'probe',
    summary: 'A test.',
    params: {},
    steps: () => named,
    invariants: () => [anything],
    ...more,
  });
}
