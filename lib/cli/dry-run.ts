import type { Config } from '../config/config.ts';
import { resolveParams } from '../engine/params.ts';
import { type Catalogue, kindOf, missingAllowances } from '../engine/scenario.ts';
import { wavesOf } from '../tasks/plan-tasks.ts';
import type { Selection } from '../tasks/select.ts';
import { findCluster, findScenario } from '../tasks/task.ts';
import { oneLine } from './terminal.ts';

export interface Intention {
  cluster: string;
  scenario: string;
  /** Why it would not run. */
  skipped?: string;
  creates: string[];
  /** What it would disrupt. */
  reach: string;
  steps: { role: string; name: string }[];
}

/** What a run would do, in its order. Asks no cluster. */
export function intentionsOf(catalogue: Catalogue, config: Config, selection: Selection): Intention[] {
  return selection.clusters.flatMap(({ name: cluster, scenarios }) =>
    wavesOf(catalogue, scenarios)
      .flatMap((wave) => (Array.isArray(wave) ? wave : []))
      .map((name) => {
        const { allow, nodes, params } = findCluster(config, cluster);
        const scenario = findScenario(catalogue, name);
        const values = resolveParams(name, scenario.params, { ...params[name], ...selection.params[name] });
        const missing = missingAllowances(scenario, allow);
        const used = [...(scenario.needs?.allow ?? []), ...(scenario.needs?.optional ?? [])].filter((each) =>
          allow.includes(each),
        );
        const created = scenario.needs?.permissions?.filter(
          ({ verbs, subresource }) => verbs.includes('create') && !subresource,
        );
        const beyond = `its own pods, and what these allow: ${used.join(', ')}${nodes ? ` (nodes: ${nodes})` : ''}`;
        return {
          cluster,
          scenario: name,
          ...(missing.length > 0 && { skipped: `it needs --allow ${missing.join(',')}` }),
          creates: [...new Set(['Namespace', 'Lease', ...(created ?? []).map(({ resource }) => resource.kind)])],
          reach: kindOf(scenario) === 'harmless' || used.length === 0 ? 'only its own pods' : beyond,
          steps: scenario.steps(values).map(({ role, name: step }) => ({ role, name: step })),
        };
      }),
  );
}

export function describeIntentions(intentions: Intention[]): string {
  const blocks = intentions.flatMap(({ cluster, scenario, skipped, creates, reach, steps }) => {
    const title = `${scenario} on ${oneLine(cluster)}`;
    if (skipped) return [`${title} would be skipped: ${skipped}`];
    const lines = steps.map(({ role, name }) => `  ${role.padEnd(8)} ${name}`);
    return [title, `  creates  ${creates.join(', ')}`, `  touches  ${reach}`, ...lines];
  });
  return [...blocks, '', 'Dry run: nothing was changed.'].join('\n');
}
