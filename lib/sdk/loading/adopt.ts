import { MINUTE } from '../../base/duration.ts';
import { messageOf, UsageError } from '../../base/errors.ts';
import { undoOf } from '../../engine/clean-up/undo-step.ts';
import type { Allowance } from '../../engine/trial/allowances.ts';
import { resolveParams } from '../../engine/trial/params.ts';
import type { Scenario } from '../../engine/trial/scenario.ts';
import type { Kind } from '../../engine/trial/scenario-kinds.ts';
import type { Step } from '../../engine/trial/step.ts';
import { restore } from '../../engine/trial/step.ts';
import { HandOff } from '../../engine/trial/waiting.ts';
import { SETTLE_MS } from '../../kit/availability/baseline.ts';
import { drainOptions } from '../../kit/drain/steps.ts';
import { parseInput } from '../../run/task.ts';
import { checkDistinct, checkedInvariants, checkedStep, checkedSteps, definitionSchema, type Given } from './checks.ts';

const OWN_UNDO_FAILED = "the scenario's own undo failed";

/** Its error says whose it is, and keeps its class, since that decides whether the step is tried again. */
function ownUndo({ name, act }: Step): Step {
  return restore(name, (ctx) =>
    act(ctx).catch((thrown: unknown) => {
      const error = thrown instanceof Error ? thrown : new Error(String(thrown));
      if (error instanceof HandOff || error.message.startsWith(OWN_UNDO_FAILED)) throw error;
      throw Object.defineProperty(error, 'message', { value: `${OWN_UNDO_FAILED}: ${messageOf(error)}` });
    }),
  );
}

/** Which of a user's steps calls `drainNode` cannot be seen, so the first carries what a drain needs. */
function withDrain(steps: Step[]): Step[] {
  const { permissions, preview, undo } = drainOptions({ recovery: 10 * MINUTE, settle: SETTLE_MS });
  const [first, ...rest] = steps as [Step, ...Step[]];
  return [{ ...first, permissions: [...(first.permissions ?? []), ...permissions], preview, undo }, ...rest];
}

function kindOf(allow: Allowance[], steps: Step[]): Kind {
  const uses = (allowance: Allowance): boolean => steps.some((step) => step.allowance === allowance);
  if (uses('upgrade') && allow.some((allowance) => allowance !== 'upgrade')) {
    throw new UsageError('with upgradeSteps it shares one upgrade with others, so it can need no other allowance');
  }
  if (uses('restart') && !allow.includes('restart')) {
    throw new UsageError("restartSteps needs the allowance restart: add needs: { allow: ['restart'] }");
  }
  if (uses('upgrade')) return 'observer';
  return allow.some((allowance) => allowance !== 'kubelet-api') ? 'disruptive' : 'harmless';
}

function adoptChecked({ undo, ...given }: Given, file: string): Scenario {
  const { allow } = given.needs;
  const defaults = resolveParams(given.name, given.params);
  const usual = checkedSteps(given.steps(defaults));
  const scenario: Scenario = {
    ...given,
    file,
    kind: kindOf(allow, usual),
    steps(values) {
      const steps = checkedSteps(given.steps(values));
      return allow.includes('drain') ? withDrain(steps) : steps;
    },
    ...(undo && { undo: (values) => ownUndo(checkedStep(undo(values), 'undo')) }),
    invariants: (values) => checkedInvariants(given.invariants(values), file),
  };
  const stepNames = [...usual, undoOf(scenario, defaults)].flatMap((step) => step?.name ?? []);
  const invariantIds = scenario.invariants(defaults).map(({ id }) => id);
  checkDistinct('the step name', stepNames);
  checkDistinct('the invariant', invariantIds);
  return scenario;
}

/** A user's definition as the engine runs it. Throws for whatever is wrong with it under its default parameters. */
export function adopt(definition: unknown, file: string): Scenario {
  const { name } = definition as { name?: unknown };
  try {
    return adoptChecked(parseInput(definitionSchema, definition, ''), file);
  } catch (error) {
    const which = typeof name === 'string' ? `scenario ${JSON.stringify(name)}` : 'a scenario';
    throw new UsageError(`${which}: ${messageOf(error)}`, { cause: error });
  }
}
