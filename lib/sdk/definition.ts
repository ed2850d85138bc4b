import type { Params } from '../engine/trial/params.ts';
import type { Effect, Step as EngineStep } from '../engine/trial/scenario.ts';
import type { StepContext } from '../engine/trial/step-context.ts';
import { confine, type Terms } from './confined-run.ts';
import type { Definition, Permission, Run, Scenario, Step } from './types.ts';

/** What a step is to the engine, and what it brings to its scenario. */
export interface Workings extends Pick<EngineStep, 'name' | 'role' | 'allowance'> {
  act(run: StepContext, terms: Terms): Promise<unknown>;
  permissions?(declared: readonly Permission[]): Permission[];
  /** Runs before anything is created. */
  check?(run: StepContext): Promise<unknown>;
  /** For a dry run: what it may disrupt. */
  preview?(run: StepContext): Promise<Effect[]>;
  kind?: 'manifests' | 'restart' | 'upgrade';
}

// Kept beside the objects that users hold, so that those show nothing of the engine.
const workings = new WeakMap<object, Workings>();
const definitions = new WeakMap<object, unknown>();

export function stepOf(inner: Workings): Step {
  const step = { name: inner.name, role: inner.role };
  workings.set(step, inner);
  return step;
}

export const workingsOf = (step: unknown): Workings | undefined => workings.get(step as object);

/** As it was given: nothing has checked it, not even a compiler. */
export const definitionOf = (exported: unknown): unknown => definitions.get(exported as object);

const stepMaker =
  (role: Step['role']) =>
  (name: string, act: (run: Run) => Promise<unknown>): Step => {
    if (typeof act !== 'function') throw new Error(`${role}() takes a name and a function`);
    return stepOf({ name, role, act: (run, terms) => act(confine(run, terms)) });
  };

/** Sets things up. The first snapshot is taken after the last of these. */
export const arrange = stepMaker('arrange');
/** Causes the disruption. With an allowance, the lock and the guards come first. */
export const disrupt = stepMaker('disrupt');
/** Waits and asks, so that the timeline holds what the invariants need. */
export const observe = stepMaker('observe');
/** Puts things back. */
export const restore = stepMaker('restore');

export function scenario<P extends Params = Record<never, never>>(definition: Definition<P>): Scenario {
  const made = { name: definition?.name };
  definitions.set(made, definition ?? {});
  return made;
}
