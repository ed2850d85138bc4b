import type { Params } from '../engine/trial/params.ts';
import * as scenarios from '../engine/trial/scenario.ts';
import { type Step, stepMaker } from '../engine/trial/step.ts';
import { confine } from './confined-run.ts';
import type { Definition, Run, UserStep } from './types.ts';

const confined =
  (role: Step['role']) =>
  (name: string, act: (run: Run) => Promise<unknown>): UserStep => {
    if (typeof act !== 'function') throw new Error(`${role}() takes a name and a function`);
    return stepMaker(role)(name, async (ctx) => act(confine(ctx)));
  };

/** Sets things up. The first snapshot is taken after the last of these. */
export const arrange = confined('arrange');
/** Causes the disruption. With an allowance, the lock and the preflight checks come first. */
export const disrupt = confined('disrupt');
/** Waits and asks, so that the timeline holds what the invariants need. */
export const observe = confined('observe');
/** Puts things back. */
export const restore = confined('restore');

/** The definition is checked, and its kind derived, when its file is loaded. */
export const scenario = scenarios.scenario as unknown as <P extends Params = Record<never, never>>(
  definition: Definition<P>,
) => scenarios.Scenario;
