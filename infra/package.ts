import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { DEFAULT_CONFIG_FILE, loadConfig } from '../lib/config/load-config.ts';
import { builtInScenarios as catalogue } from '../lib/scenarios/catalogue.ts';
import { ROOT } from './osls.ts';
import { packageStack } from './package-stack.ts';
import { review, script, typed } from './script.ts';

/** The template names no region, but osls wants one. */
const ANY_REGION = 'us-east-1';

function usualFile(): string {
  if (existsSync(typed(DEFAULT_CONFIG_FILE))) return typed(DEFAULT_CONFIG_FILE);
  console.error(
    `There is no ${DEFAULT_CONFIG_FILE}, so this packages infra/example.yaml. "npx seatrial init" writes one.`,
  );
  return join(ROOT, 'infra/example.yaml');
}

await script('package', 'Builds the stack, and contacts nothing.', async (options) => {
  const file = options.config ?? usualFile();
  const now = Date.now();
  const written = await loadConfig(file, catalogue);
  const { region } = written.stack;
  const config = review(written, file, region, now);
  console.log(
    `Template: ${await packageStack({ config, catalogue, watchingSince: now }, region ?? ANY_REGION, options.out)}`,
  );
});
