import { Trouble } from '../base/errors.ts';
import { callAws, PATIENCE } from './calls.ts';

export interface StackName {
  name: string;
  /** By default, the one that AWS_REGION or the AWS profile names. */
  region?: string | undefined;
}

export type Output =
  'FleetMachineArn' | 'StoreLocation' | 'TopicArn' | 'AccessRoleArn' | 'ConcludeFunctionArn' | 'StepFunctionArn';

export interface Stack {
  name: string;
  region: string;
  output(key: Output): string;
}

/** A deployed stack, as CloudFormation describes it. */
export async function findStack({ name, region }: StackName): Promise<Stack> {
  const { CloudFormationClient, DescribeStacksCommand } = await import('@aws-sdk/client-cloudformation');
  const client = new CloudFormationClient({ ...PATIENCE, region });
  const call = {
    what: `find the stack ${name}${region ? ` in ${region}` : ''}`,
    denied: 'Allow cloudformation:DescribeStacks on it.',
    missing: 'Deploy it with npm run deploy, or say which it is with --stack and --region.',
  };
  const { Stacks: [found] = [] } = await callAws(call, () =>
    client.send(new DescribeStacksCommand({ StackName: name })).finally(() => client.destroy()),
  );
  return {
    name,
    region: await client.config.region(),
    output(key) {
      const value = found?.Outputs?.find(({ OutputKey }) => OutputKey === key)?.OutputValue;
      if (value) return value;
      throw new Trouble(`the stack ${name} (${found?.StackStatus}) has no output ${key}`, {
        remedy: "Check that it is Seatrial's stack and that its deployment has finished.",
      });
    },
  };
}
