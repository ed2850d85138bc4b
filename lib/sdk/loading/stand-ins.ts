import { messageOf, Trouble } from '../../base/errors.ts';
import { unknown } from '../../engine/judging/invariant.ts';
import type { Scenario } from '../../engine/trial/scenario.ts';
import { stepOf } from '../definition.ts';
import { adopt } from './adopt.ts';
import { type Compiled, evaluate } from './evaluate.ts';
import type { Outline } from './outline.ts';
import { DRAIN_UNDO } from './undo.ts';

const REMEDY = 'Mend the file and deploy again. A function has none of your environment variables or other files.';

/** Inconclusive before it creates anything. It cleans up after an earlier run, but for the user's own undo. */
function standIn(outline: Outline, file: string, cause: string): Scenario {
  const { name, summary, observer, allow, params, steps, undo, invariants } = outline;
  const reason = `its file could not be loaded: ${cause}`;
  const act = (): Promise<never> => Promise.reject(new Trouble(reason, { remedy: REMEDY }));
  const definition = {
    ...{ name, summary, needs: { allow } },
    params: Object.fromEntries(Object.entries(params).map(([key, param]) => [key, { ...param, parse: String }])),
    steps: () => steps.map((step) => stepOf({ ...step, act, check: act, ...(observer && { kind: 'upgrade' }) })),
    undo: undo && undo !== DRAIN_UNDO ? () => stepOf({ name: undo, role: 'restore', act }) : undefined,
    invariants: () => invariants.map((invariant) => ({ ...invariant, judge: () => unknown(reason) })),
  };
  return adopt(definition, file);
}

/** For the functions, which must all go on working though a file that loaded where it was packaged does not load here. */
export async function evaluateOrStandIn(compiled: Compiled): Promise<Scenario[]> {
  const { file, outlines } = compiled;
  let cause = `${file} does not export it here`;
  const scenarios = await evaluate(compiled).catch((error: unknown) => {
    cause = messageOf(error);
    return [];
  });
  return outlines.map(
    (outline) => scenarios.find(({ name }) => name === outline.name) ?? standIn(outline, file, cause),
  );
}
