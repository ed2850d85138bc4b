import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { DEFAULT_CONFIG_FILE } from '../lib/config/load-config.ts';
import { ROOT } from './osls.ts';
import { packageStack } from './package-stack.ts';
import { fromCallerDir, loadProject, review, script } from './script.ts';

/** The template names no region, but osls wants one. */
const ANY_REGION = 'us-east-1';

function defaultFile(): string {
  if (existsSync(fromCallerDir(DEFAULT_CONFIG_FILE))) return fromCallerDir(DEFAULT_CONFIG_FILE);
  console.error(
    `There is no ${DEFAULT_CONFIG_FILE}, so this packages infra/example.yaml. "npx seatrial init" writes one.`,
  );
  return join(ROOT, 'infra/example.yaml');
}

await script('package', 'Builds the stack, and contacts nothing.', async (options) => {
  const file = options.config ?? defaultFile();
  const now = Date.now();
  const { written, catalogue, compiled } = await loadProject(file);
  const { region } = written.stack;
  const config = review(written, file, region, now);
  const template = await packageStack(
    { config, catalogue, watchingSince: now },
    compiled,
    region ?? ANY_REGION,
    options.out,
  );
  console.log(`Template: ${template}`);
});
