import { Command } from 'commander';
import { invokeTask } from '../../aws/functions.ts';
import { UsageError } from '../../base/errors.ts';
import { oneLine } from '../../base/one-line.ts';
import { plural } from '../../base/wording.ts';
import { DEFAULT_IMAGE } from '../../config/config.ts';
import { findScenario } from '../../config/find.ts';
import { type Diagnosis, diagnosisSchema, type Finding } from '../../doctor/findings.ts';
import { diagnose } from '../../doctor/tasks.ts';
import type { Catalogue } from '../../engine/trial/scenario.ts';
import { atTerminal } from '../at-terminal.ts';
import { catchInterrupts } from '../interrupt.ts';
import { type AccessOptions, accessConfig, withAccessOptions } from '../options/access.ts';
import { withClusterOptions } from '../options/cluster.ts';
import { chosenStack, type StackOptions } from '../options/stack.ts';
import { DEFAULT_STORE } from '../options/store.ts';
import { EXIT } from '../output/exit-status.ts';
import { type Colours, coloursFor } from '../output/terminal.ts';
import { sweepAdvice } from './sweep.ts';

const HELP = `
It runs one small pod in a namespace of its own, and removes that. Every other write is a server dry run.

Examples:
  seatrial doctor
  seatrial doctor --allow kubelet-api,remove-node --nodes pool=canary
  seatrial doctor --remote --cluster staging      from inside the deployed stack: its network, role and bucket

Exit status: 0 no problem (there may be warnings); 2 bad usage or configuration; 3 a problem.`;

type DoctorOptions = AccessOptions & StackOptions & { store?: string; remote?: boolean; json?: boolean };

const LOCAL_ONLY = ['kubeconfig', 'context', 'allow', 'nodes', 'set', 'image', 'store'] as const;
const REMOTE_ONLY = ['stack', 'region'] as const;

async function remotely(catalogue: Catalogue, scenarios: string[], options: DoctorOptions): Promise<Diagnosis> {
  const misplaced = LOCAL_ONLY.find((option) => options[option] !== undefined);
  if (misplaced) throw new UsageError(`--${misplaced} does not go with --remote, which checks what is deployed`);
  const stack = await chosenStack(options, catalogue);
  const event = { task: 'doctor', cluster: options.cluster, scenarios };
  return invokeTask(stack.output('StepFunctionArn'), event, diagnosisSchema);
}

async function locally(catalogue: Catalogue, scenarios: string[], options: DoctorOptions): Promise<Diagnosis> {
  const misplaced = REMOTE_ONLY.find((option) => options[option] !== undefined);
  if (misplaced) throw new UsageError(`--${misplaced} needs --remote`);
  const config = await accessConfig(options, catalogue, scenarios, 'disrupt');
  const { signal: interrupt, release } = catchInterrupts(console.error, sweepAdvice(options));
  return atTerminal({ catalogue, config, store: options.store, interrupt }, (dependencies) =>
    diagnose(dependencies, { scenarios }),
  ).finally(release);
}

function linesOf({ check, status, message, remedy }: Finding, colours: Colours): string[] {
  const paint = { ok: colours.green, warning: colours.yellow, problem: colours.red, unchecked: colours.dim }[status];
  const mark = (status === 'problem' ? 'PROBLEM' : status).padEnd(10);
  const line = `  ${paint(mark)}${oneLine(check).padEnd(13)}${oneLine(message)}`;
  return remedy ? [line, `${' '.repeat(25)}${colours.bold(oneLine(remedy))}`] : [line];
}

export function describeDiagnosis({ healthy, clusters, store }: Diagnosis, colours: Colours): string {
  const all = [store, ...clusters.flatMap(({ findings }) => findings)];
  const count = (status: Finding['status']): string =>
    plural(all.filter((each) => each.status === status).length, status);
  return [
    ...clusters.flatMap(({ name, findings }) => [
      oneLine(name),
      ...findings.flatMap((each) => linesOf(each, colours)),
      '',
    ]),
    ...linesOf(store, colours),
    '',
    `${healthy ? 'Ready' : 'Not ready'} to run: ${count('problem')}, ${count('warning')}.`,
  ].join('\n');
}

export function doctorCommand(catalogue: Catalogue): Command {
  const command = withAccessOptions(withClusterOptions(new Command('doctor')));
  return command
    .description('check that scenarios can run on your clusters, and say how to mend what is wrong')
    .option('--image <ref>', `any stock busybox (default: ${DEFAULT_IMAGE})`)
    .option('--store <location>', `a folder or s3://BUCKET/PREFIX (default: ${DEFAULT_STORE})`)
    .option('--remote', 'run the checks inside the deployed stack, with its configuration')
    .option('--stack <name>', "with --remote: the stack (default: the configuration's stack.name, else seatrial)")
    .option('--region <region>', "with --remote: its region (default: the configuration's, else the AWS profile's)")
    .option('--json', 'print the findings as JSON')
    .addHelpText('after', HELP)
    .action(async (names: string[], options: DoctorOptions) => {
      for (const name of names) findScenario(catalogue, name);
      const diagnosis = await (options.remote ? remotely : locally)(catalogue, names, options);
      const text = options.json
        ? JSON.stringify(diagnosis, undefined, 2)
        : describeDiagnosis(diagnosis, coloursFor(process.stdout));
      command.configureOutput().writeOut?.(`${text}\n`);
      process.exitCode = diagnosis.healthy ? EXIT.fine : EXIT.inconclusive;
    });
}
