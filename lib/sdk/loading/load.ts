import { realpath } from 'node:fs/promises';
import { dirname, relative, resolve, sep } from 'node:path';
import { messageOf, UsageError } from '../../base/errors.ts';
import { describeScenario } from '../../engine/trial/describe.ts';
import type { Catalogue, Scenario } from '../../engine/trial/scenario.ts';
import { CLUSTER, FLEET } from '../../workflow/machines.ts';
import { scenarioMachine } from '../../workflow/scenario-machine.ts';
import { pascalCase } from '../../workflow/states.ts';
import { readManifests } from '../manifests.ts';
import { compile } from './compile.ts';
import { type Compiled, evaluate } from './evaluate.ts';

export interface Loaded {
  /** The given scenarios, and then those of the files. */
  catalogue: Catalogue;
  compiled: Compiled[];
}

/** From where the command was typed, if it lies below. */
function shown(path: string): string {
  const near = relative('.', path);
  return near.startsWith(`..${sep}`) ? path : near || '.';
}

function checkMachine(file: string, scenario: Scenario): void {
  try {
    scenarioMachine(scenario);
  } catch (error) {
    throw new UsageError(`${file}: ${messageOf(error)}: every state machine has states of its own, such as Begin`);
  }
}

/** Compiles and runs users' scenario files. Throws a UsageError that names the file with the first mistake. */
export async function loadScenarios(builtIn: Catalogue, paths: readonly string[]): Promise<Loaded> {
  const catalogue = [...builtIn];
  const compiled: Compiled[] = [];
  // By the name as CloudFormation has it, in which `web-2` and `web2` are one.
  const owners = new Map<string, string>([
    ...[FLEET, CLUSTER].map((name) => [pascalCase(name), `the state machine ${name}`] as const),
    ...builtIn.map(({ name }) => [pascalCase(name), `the built-in scenario ${name}`] as const),
  ]);
  for (const path of new Set(paths)) {
    const file = shown(path);
    const one: Compiled = { file, code: await compile(file), manifests: {}, descriptions: [] };
    const home = dirname(await realpath(path));
    for (const scenario of await evaluate(one, (manifests) => readManifests(shown(resolve(home, manifests))))) {
      const { name } = scenario;
      const owner = owners.get(pascalCase(name));
      if (owner) throw new UsageError(`${file}: the name "${name}" is taken by ${owner}`);
      checkMachine(file, scenario);
      owners.set(pascalCase(name), `the scenario ${name} in ${file}`);
      catalogue.push(scenario);
      one.descriptions.push(describeScenario(scenario));
    }
    compiled.push(one);
  }
  return { catalogue, compiled };
}
