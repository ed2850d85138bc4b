import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { DEFAULT_CONFIG_FILE } from '../lib/config/load-config.ts';
import { ROOT } from './osls.ts';
import { packageStack } from './package-stack.ts';
import { loadProject, review, script, typed } from './script.ts';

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
  const { written, catalogue, compiled } = await loadProject(file);
  const { region } = written.stack;
  const config = review(written, file, region, now);
  const blueprint = { config, catalogue, watchingSince: now };
  console.log(`Template: ${await packageStack(blueprint, compiled, region ?? ANY_REGION, options.out)}`);
});
