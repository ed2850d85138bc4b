import type { Invariant } from '../../engine/judging/invariant.ts';
import type { Allowance } from '../../engine/trial/allowances.ts';
import type { Param } from '../../engine/trial/params.ts';
import { defaultParams, type Scenario, type Step } from '../../engine/trial/scenario.ts';

/** What the deployed state machines and configuration rely on in a scenario, as plain data. */
export interface Outline {
  name: string;
  summary: string;
  observer: boolean;
  allow: Allowance[];
  params: Record<string, Omit<Param, 'parse'>>;
  steps: Omit<Step, 'act'>[];
  undo: string | undefined;
  invariants: Pick<Invariant, 'id' | 'guarantee' | 'kind'>[];
}

export function outlineOf(scenario: Scenario): Outline {
  const { name, summary, observer = false, needs, params } = scenario;
  const values = defaultParams(scenario);
  return {
    ...{ name, summary, observer, allow: needs?.allow ?? [] },
    params: Object.fromEntries(Object.entries(params).map(([key, { parse: _, ...param }]) => [key, param])),
    steps: scenario.steps(values).map(({ act: _, ...step }) => step),
    undo: scenario.undo?.(values).name,
    invariants: scenario.invariants(values).map(({ id, guarantee, kind }) => ({ id, guarantee, kind })),
  };
}
