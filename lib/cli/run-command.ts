import { Command } from 'commander';
import { DEFAULT_IMAGE } from '../config/config.ts';
import { ALLOWANCES } from '../engine/allowances.ts';
import type { Catalogue } from '../engine/scenario.ts';
import { HOOKS } from '../providers/provider.ts';
import { select } from '../tasks/select.ts';
import { findScenario } from '../tasks/task.ts';
import { atTerminal } from './at-terminal.ts';
import { describeIntentions, intentionsOf } from './dry-run.ts';
import { execute, type OutputOptions, withOutputOptions } from './execute.ts';
import { againWith } from './news.ts';
import { type ClusterOptions, effectiveConfig, parseSettings, repeatable, withClusterOptions } from './options.ts';
import { sweepAdvice } from './sweep-command.ts';

const HELP = `
Examples:
  seatrial run                                   the harmless scenarios, on kubectl's current context
  seatrial run --allow kubelet-api --json        also ask the kubelets; print the result as JSON
  seatrial run kubelet-pod-cleanup --set kubelet-pod-cleanup.deadline=90s
  seatrial run --allow drain --nodes pool=canary --dry-run
  seatrial run --cluster staging --store s3://trials/nightly

Exit status: 0 all is well; 1 a guarantee was violated; 2 bad usage or configuration;
3 inconclusive, clean-up incomplete, a named scenario skipped, or nothing ran.`;

type RunOptions = ClusterOptions & OutputOptions & { dryRun?: boolean };

async function run(catalogue: Catalogue, names: string[], options: RunOptions): Promise<void> {
  for (const name of names) findScenario(catalogue, name);
  const request = { scenarios: names.length > 0 ? names : undefined, params: parseSettings(options.set) };
  const config = await effectiveConfig(options, catalogue);
  const selection = select({ catalogue, config, origin: 'terminal' }, request);
  if (options.dryRun) {
    const intentions = await atTerminal({ catalogue, config, store: options.store }, (dependencies) =>
      intentionsOf(dependencies, selection),
    );
    console.log(options.json ? JSON.stringify({ dryRun: intentions }, undefined, 2) : describeIntentions(intentions));
    return;
  }
  const job = { catalogue, config, request, parting: sweepAdvice(options), again: againWith('run', options) };
  process.exitCode = await execute(job, options);
}

export function runCommand(catalogue: Catalogue): Command {
  const command = withClusterOptions(new Command('run'))
    .description('run scenarios on your clusters')
    .argument('[scenario...]', 'default: the configured ones, else all that the allowances permit except observers')
    .option('--allow <a,b>', `what may be touched beyond our own pods: ${ALLOWANCES.join(', ')}`, repeatable)
    .option('--nodes <selector>', 'the nodes that may be restarted, drained or removed, or run privileged pods')
    .option('--image <ref>', `any stock busybox (default: ${DEFAULT_IMAGE})`)
    .option('--hook <name=command>', `your shell command does the deed: ${HOOKS.join(', ')}`, repeatable);
  return withOutputOptions(command)
    .option('--dry-run', 'ask the cluster what would be created, disrupted and skipped, and change nothing')
    .addHelpText('after', HELP)
    .action((names: string[], options: RunOptions) => run(catalogue, names, options));
}
