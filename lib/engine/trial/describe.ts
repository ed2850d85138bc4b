import type { Allowance } from './allowances.ts';
import { type Category, categoryOf, defaultParams, type Scenario } from './scenario.ts';

export interface Description {
  name: string;
  summary: string;
  kind: Category;
  needs: Allowance[];
  optional: Allowance[];
  params: { name: string; default: string; description: string }[];
  steps: { name: string; role: string }[];
  invariants: { id: string; kind: string; guarantee: string }[];
}

/** A scenario as plain data, for `seatrial list` and its reference page. */
export function describeScenario(scenario: Scenario): Description {
  const values = defaultParams(scenario);
  return {
    name: scenario.name,
    summary: scenario.summary,
    kind: categoryOf(scenario),
    needs: scenario.needs?.allow ?? [],
    optional: scenario.needs?.optional ?? [],
    params: Object.entries(scenario.params).map(([name, param]) => ({
      name,
      default: param.default,
      description: param.description,
    })),
    steps: scenario.steps(values).map(({ name, role }) => ({ name, role })),
    invariants: scenario.invariants(values).map(({ id, kind, guarantee }) => ({ id, kind, guarantee })),
  };
}
