#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { messageOf, Trouble, UsageError } from '../base/errors.ts';
import { builtInScenarios } from '../scenarios/catalogue.ts';
import { demoCommand } from './demo-command.ts';
import { doctorCommand } from './doctor-command.ts';
import { EXIT } from './exit-status.ts';
import { historyCommand } from './history-command.ts';
import { initCommand } from './init-command.ts';
import { invokeCommand } from './invoke-command.ts';
import { judgeCommand } from './judge-command.ts';
import { labCommand } from './lab-command.ts';
import { listCommand } from './list-command.ts';
import { pauseCommand, resumeCommand } from './pause-command.ts';
import { rbacCommand } from './rbac-command.ts';
import { reportCommand } from './report-command.ts';
import { runCommand } from './run-command.ts';
import { sweepCommand } from './sweep-command.ts';
import { oneLine } from './terminal.ts';
import { testAlertCommand } from './test-alert-command.ts';
import { uninstallCommand } from './uninstall-command.ts';

const HELP = `
Examples:
  seatrial demo                      try it on a real cluster that lives only as long as the command
  seatrial run                       the harmless scenarios, on kubectl's current context
  seatrial list eviction-budget      what a scenario does and judges
  seatrial run --help                every option, and the exit statuses`;

/** Makes a command and those under it throw on bad usage, after one line that says what is wrong. */
function strict(command: Command): Command {
  command.exitOverride().configureOutput({
    outputError: (text, write) => write(`seatrial: ${oneLine(text.replace(/^error: /, '').trim())}\n`),
  });
  command.commands.forEach(strict);
  return command;
}

function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.fine : EXIT.usage;
  const remedy = error instanceof Trouble && error.remedy ? `. ${error.remedy}` : '';
  const text = `${remedy ? messageOf(error).replace(/\.$/, '') : messageOf(error)}${remedy}`;
  console.error(`seatrial: ${text.split('\n').map(oneLine).join('\n')}`);
  if (process.env.SEATRIAL_DEBUG) console.error(error);
  return error instanceof UsageError ? EXIT.usage : EXIT.inconclusive;
}

// A closed pipe, as with `| head`, must not end the process before it has cleaned up.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);
// Node would exit with 1, which here means a violation.
process.on('uncaughtException', (error) => process.exit(report(error)));
// The AWS SDK warns on every run that it will one day need a newer Node.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';

const { version } = createRequire(import.meta.url)('#package') as { version: string };
const program = new Command('seatrial')
  .description('Disrupts a Kubernetes cluster on purpose and proves that its guarantees hold.')
  .version(version)
  .addCommand(demoCommand(builtInScenarios))
  .addCommand(runCommand(builtInScenarios))
  .addCommand(listCommand(builtInScenarios))
  .addCommand(initCommand())
  .addCommand(historyCommand(builtInScenarios))
  .addCommand(reportCommand(builtInScenarios))
  .addCommand(judgeCommand(builtInScenarios))
  .addCommand(invokeCommand(builtInScenarios))
  .addCommand(testAlertCommand(builtInScenarios))
  .addCommand(rbacCommand(builtInScenarios))
  .addCommand(doctorCommand(builtInScenarios))
  .addCommand(uninstallCommand(builtInScenarios))
  .addCommand(sweepCommand(builtInScenarios))
  .addCommand(pauseCommand(builtInScenarios))
  .addCommand(resumeCommand(builtInScenarios))
  .addCommand(labCommand())
  .addHelpText('after', HELP);

await strict(program)
  .parseAsync()
  .catch((error: unknown) => {
    process.exitCode = report(error);
  });
