import { resolve } from 'node:path';
import { Command } from 'commander';
import { messageWithRemedy, UsageError } from '../lib/base/errors.ts';
import type { Config } from '../lib/config/config.ts';
import { DEFAULT_CONFIG_FILE, loadConfig, scenarioFilesOf } from '../lib/config/load-config.ts';
import { refuseRepeatedOptions } from '../lib/config/single-values.ts';
import { builtInScenarios } from '../lib/scenarios/catalogue.ts';
import { type Loaded, loadScenarios } from '../lib/sdk/loading/load.ts';
import { cautions, deployable } from './deployable.ts';
import { ROOT } from './osls.ts';

/* What `npm run package` and `npm run deploy` have in common. */

interface ScriptOptions {
  /** Undefined unless one was named. */
  config: string | undefined;
  out: string;
}

/** npm runs a script in the project's root; a path is meant from where the command was typed. */
export const fromCallerDir = (path: string): string => resolve(process.env.INIT_CWD ?? '.', path);

/** The configuration as it is written, and all the scenarios that it may name. */
export async function loadProject(file: string): Promise<Loaded & { written: Config }> {
  const loaded = await loadScenarios(builtInScenarios, await scenarioFilesOf(file));
  return { ...loaded, written: await loadConfig(file, loaded.catalogue) };
}

/** Prints the deployment's warnings, and returns the configuration that the functions get. */
export function review(config: Config, file: string, region: string | undefined, now: number): Config {
  const chosen = deployable(config, { file, region, now });
  for (const caution of cautions(config, now)) console.error(`Note: ${caution}`);
  return chosen;
}

export async function script(
  name: string,
  description: string,
  work: (options: ScriptOptions) => Promise<void>,
): Promise<void> {
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  const command = new Command(`npm run ${name} --`)
    .description(description)
    .option('--config <file>', `the configuration (default: ${DEFAULT_CONFIG_FILE})`, fromCallerDir)
    .option('--out <folder>', "where .build and .serverless go (default: the project's root)", fromCallerDir)
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2));
  const { config, out } = refuseRepeatedOptions(command).parse().opts<Partial<ScriptOptions>>();
  try {
    await work({ config, out: out ?? ROOT });
  } catch (error) {
    console.error(`seatrial: ${messageWithRemedy(error)}`);
    process.exitCode = error instanceof UsageError ? 2 : 1;
  }
}
