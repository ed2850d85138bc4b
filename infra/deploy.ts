import { existsSync } from 'node:fs';
import { CloudFormationClient, DescribeStacksCommand, type Stack } from '@aws-sdk/client-cloudformation';
import { callAws, PATIENCE } from '../lib/aws/calls.ts';
import { messageOf, UsageError } from '../lib/base/errors.ts';
import { DEFAULT_CONFIG_FILE } from '../lib/config/load-config.ts';
import { osls } from './osls.ts';
import { PACKAGE_FOLDER, packageStack } from './package-stack.ts';
import { loadProject, review, script, typed } from './script.ts';
import { STACK_TAG } from './stack/stack.ts';
import { WATCHING_OUTPUT, watchingSince } from './stack/watching.ts';

async function findStack(client: CloudFormationClient, StackName: string): Promise<Stack | undefined> {
  const call = {
    what: `look for the stack ${StackName}`,
    denied: 'Deploy as an identity that may use CloudFormation.',
  };
  const answer = await callAws(call, () =>
    client.send(new DescribeStacksCommand({ StackName })).catch((error: unknown) => {
      if (!messageOf(error).includes('does not exist')) throw error;
    }),
  );
  return answer?.Stacks?.[0];
}

const outputOf = (stack: Stack | undefined, key: string): string | undefined =>
  stack?.Outputs?.find(({ OutputKey }) => OutputKey === key)?.OutputValue;

/** An update would replace all that the stack holds. osls tags it from the start, before it has any output of ours. */
const isOurs = ({ Tags = [] }: Stack): boolean => Tags.some(({ Key }) => Key === STACK_TAG);

await script('deploy', 'Checks the configuration, builds the stack and deploys it.', async (options) => {
  const file = options.config ?? typed(DEFAULT_CONFIG_FILE);
  if (options.config === undefined && !existsSync(file)) {
    throw new UsageError(`there is no ${DEFAULT_CONFIG_FILE} to deploy. Write one with: npx seatrial init`);
  }
  const now = Date.now();
  const { written, catalogue, compiled } = await loadProject(file);
  const { name } = written.stack;
  const client = new CloudFormationClient({ ...PATIENCE, region: written.stack.region });
  const region = await client.config.region().catch(() => undefined);
  const config = review(written, file, region, now);
  if (!region)
    throw new UsageError(`${file}: stack.region: is missing, and neither AWS_REGION nor the profile has one`);

  const before = await findStack(client, name);
  if (before && !isOurs(before)) {
    throw new UsageError(
      `${file}: stack.name: ${region} has a stack ${name} that is not Seatrial's. Choose another name`,
    );
  }
  const blueprint = { config, catalogue, watchingSince: watchingSince(config, outputOf(before, WATCHING_OUTPUT), now) };
  await packageStack(blueprint, compiled, region, options.out);
  await osls(options.out, 'deploy', '--package', PACKAGE_FOLDER);

  const after = await findStack(client, name);
  console.log(
    `Deployed ${name} in ${region}.\n  Role for EKS access entries: ${outputOf(after, 'AccessRoleArn')}\n  Results: ${outputOf(after, 'StoreLocation')}`,
  );
  console.log('Try it with: npx seatrial invoke');
});
