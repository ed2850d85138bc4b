import type { Invariant } from '../judging/invariant.ts';
import type { Allowance } from './allowances.ts';
import { allowancesOf } from './needs.ts';
import type { Param } from './params.ts';
import { defaultParams, type Scenario } from './scenario.ts';
import type { Category } from './scenario-kinds.ts';
import { categoryOf } from './scenario-kinds.ts';
import type { Step } from './step.ts';

export interface ScenarioDescription {
  name: string;
  summary: string;
  kind: Category;
  needs: Allowance[];
  optional: Allowance[];
  params: ({ name: string } & Omit<Param, 'parse'>)[];
  steps: Pick<Step, 'name' | 'role' | 'allowance'>[];
  /** The name of its own undo step. */
  undo: string | undefined;
  invariants: Pick<Invariant, 'id' | 'kind' | 'guarantee'>[];
}

/** A scenario as plain data: for `seatrial list`, its reference page, and a function that cannot load its file. */
export function describeScenario(scenario: Scenario): ScenarioDescription {
  const values = defaultParams(scenario);
  const needs = scenario.needs?.allow ?? [];
  return {
    name: scenario.name,
    summary: scenario.summary,
    kind: categoryOf(scenario),
    needs,
    optional: allowancesOf(scenario).filter((allowance) => !needs.includes(allowance)),
    params: Object.entries(scenario.params).map(([name, { parse: _, ...param }]) => ({ name, ...param })),
    steps: scenario.steps(values).map(({ name, role, allowance }) => ({ name, role, allowance })),
    undo: scenario.undo?.(values).name,
    invariants: scenario.invariants(values).map(({ id, kind, guarantee }) => ({ id, kind, guarantee })),
  };
}
