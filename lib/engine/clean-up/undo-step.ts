import { messageOf } from '../../base/errors.ts';
import { markOf } from '../../timeline/entries.ts';
import type { Params, ValuesOf } from '../trial/params.ts';
import type { Scenario } from '../trial/scenario.ts';
import type { Step } from '../trial/step.ts';
import { restore } from '../trial/step.ts';
import type { StepContext } from '../trial/step-context.ts';
import { HandOff } from '../trial/waiting.ts';

/** Marked when only the scenario's own undo failed, which says nothing of machines or displaced workloads. */
export const CLUSTER_RECOVERED = markOf('cluster-recovered');

/** Runs them all. The last error is thrown, and any others are noted. */
async function undoEach(ctx: StepContext, own: Step | undefined, ofSteps: Step[]): Promise<void> {
  const errors: unknown[] = [];
  const keep = (error: unknown): void => {
    if (error instanceof HandOff) throw error;
    errors.push(error);
  };
  await own?.act(ctx).catch(keep);
  const ownErrors = errors.length;
  for (const each of [...ctx.instances().reverse(), ctx]) for (const undo of ofSteps) await undo.act(each).catch(keep);
  if (errors.length === 0) return;
  if (errors.length === ownErrors) await ctx.remember(CLUSTER_RECOVERED, () => undefined);
  for (const error of errors.slice(0, -1)) ctx.note(messageOf(error));
  throw errors.at(-1);
}

/** The one state in which the scenario's own undo runs, and then those of its steps, last first. */
export function undoOf(scenario: Scenario, params: ValuesOf<Params>): Step | undefined {
  const own = scenario.undo?.(params);
  const ofSteps = scenario
    .steps(params)
    .flatMap(({ undo }) => undo ?? [])
    .reverse();
  const first = own ?? ofSteps[0];
  if (!first) return undefined;
  const allowance = ofSteps.find((undo) => undo.allowance)?.allowance;
  return restore(first.name, (ctx) => undoEach(ctx, own, ofSteps), { allowance });
}
