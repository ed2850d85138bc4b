import { Command } from 'commander';
import { findScenario } from '../../config/find.ts';
import { DEFAULT_CONFIG_FILE } from '../../config/load-config.ts';
import { describeScenario, type ScenarioDescription } from '../../engine/trial/describe.ts';
import type { Catalogue } from '../../engine/trial/scenario.ts';
import { isInDefaultRun } from '../../scenarios/catalogue.ts';
import { coloursFor, print } from '../output/terminal.ts';

type Listed = ScenarioDescription & { inDefaultRun: boolean };

function overview({ name, summary, kind, needs, optional, inDefaultRun }: Listed): string[] {
  const { bold, dim } = coloursFor(process.stdout);
  const terms = [
    kind,
    needs.length > 0 && `needs --allow ${needs.join(',')}`,
    optional.length > 0 && `does more with --allow ${optional.join(',')}`,
    !inDefaultRun && 'runs only when named',
  ];
  return [`${bold(name)}  ${dim(terms.filter(Boolean).join('; '))}`, `  ${summary}`];
}

function inFull(description: Listed): string[] {
  const { params, steps, invariants } = description;
  return [
    ...overview(description),
    '  Steps:',
    ...steps.map(({ role, name }) => `    ${role.padEnd(8)} ${name}`),
    '  Invariants:',
    ...invariants.map(({ id, kind, guarantee }) => `    ${id} (${kind}): ${guarantee}`),
    '  Parameters:',
    ...params.map((param) => `    ${param.name}=${param.default}  ${param.description}`),
  ];
}

export function listCommand(catalogue: Catalogue): Command {
  return new Command('list')
    .description('list the scenarios, or show the steps, invariants and parameters of some')
    .argument('[scenario...]')
    .option('--config <file>', `also those in its scenarioFiles (default: ${DEFAULT_CONFIG_FILE}, if present)`)
    .option('--json', 'print everything as JSON')
    .addHelpText('after', '\nExamples:\n  seatrial list\n  seatrial list kubelet-pod-cleanup')
    .action((names: string[], options: { json?: boolean }, command: Command) => {
      const chosen = names.length > 0 ? names.map((name) => findScenario(catalogue, name)) : catalogue;
      const descriptions = chosen.map((each) => ({ ...describeScenario(each), inDefaultRun: isInDefaultRun(each) }));
      const lines = descriptions.flatMap(names.length > 0 ? inFull : overview);
      print(command, options.json ? descriptions : lines.join('\n'));
    });
}
