import { existsSync } from 'node:fs';
import { CloudFormationClient } from '@aws-sdk/client-cloudformation';
import { findStack } from '../lib/aws/stack.ts';
import { messageOf, UsageError } from '../lib/base/errors.ts';
import { DEFAULT_CONFIG_FILE } from '../lib/config/load-config.ts';
import { osls } from './osls.ts';
import { PACKAGE_FOLDER, packageStack } from './package-stack.ts';
import { fromCallerDir, loadProject, review, script } from './script.ts';
import { STACK_TAG } from './stack/stack.ts';
import { WATCHING_OUTPUT, watchingSince } from './stack/watching.ts';

function unlessAbsent(error: unknown): undefined {
  if (!messageOf(error).includes('does not exist')) throw error;
}

await script('deploy', 'Checks the configuration, builds the stack and deploys it.', async (options) => {
  const file = options.config ?? fromCallerDir(DEFAULT_CONFIG_FILE);
  if (options.config === undefined && !existsSync(file)) {
    throw new UsageError(`there is no ${DEFAULT_CONFIG_FILE} to deploy. Write one with: npx seatrial init`);
  }
  const now = Date.now();
  const { written, catalogue, compiled } = await loadProject(file);
  const { name } = written.stack;
  const region = written.stack.region ?? (await new CloudFormationClient().config.region().catch(() => undefined));
  const config = review(written, file, region, now);
  if (!region)
    throw new UsageError(`${file}: stack.region: is missing, and neither AWS_REGION nor the profile has one`);

  const before = await findStack(name, region).catch(unlessAbsent);
  // An update would replace all that the stack holds. osls tags it from the start, before it has any output of ours.
  if (before && !before.tags.includes(STACK_TAG)) {
    throw new UsageError(
      `${file}: stack.name: ${region} has a stack ${name} that is not Seatrial's. Choose another name`,
    );
  }
  const input = { config, catalogue, watchingSince: watchingSince(config, before?.outputs[WATCHING_OUTPUT], now) };
  await packageStack(input, compiled, region, options.out);
  await osls(options.out, 'deploy', '--package', PACKAGE_FOLDER);

  const { output } = await findStack(name, region);
  console.log(`Deployed ${name} in ${region}.`);
  console.log(`  Role for EKS access entries: ${output('AccessRoleArn')}\n  Results: ${output('StoreLocation')}`);
  console.log('Try it with: npx seatrial invoke');
});
