import { randomUUID } from 'node:crypto';
import { CLIENT_CONFIG, callAws, regionOf } from './calls.ts';

export interface ExecutionEnding {
  status: string;
  error: string | undefined;
  cause: string;
}

export interface RemoteExecution {
  arn: string;
  startedAt: number;
  /** Undefined while it runs. */
  ending(): Promise<ExecutionEnding | undefined>;
  close(): void;
}

export async function startExecution(machineArn: string, input: object): Promise<RemoteExecution> {
  const { DescribeExecutionCommand, SFNClient, StartExecutionCommand } = await import('@aws-sdk/client-sfn');
  const client = new SFNClient({ ...CLIENT_CONFIG, region: regionOf(machineArn) });
  // With a name, a request that is sent again after a lost answer starts nothing more.
  const name = `invoke-${randomUUID()}`;
  const { executionArn: arn = '', startDate } = await callAws(
    { what: `start ${machineArn}`, denied: 'Allow states:StartExecution on it.', missing: 'Deploy again.' },
    () => client.send(new StartExecutionCommand({ stateMachineArn: machineArn, name, input: JSON.stringify(input) })),
  );
  return {
    arn,
    startedAt: Number(startDate),
    async ending() {
      const call = { what: `follow ${arn}, which keeps running`, denied: 'Allow states:DescribeExecution on it.' };
      const now = await callAws(call, () => client.send(new DescribeExecutionCommand({ executionArn: arn })));
      const { status = 'RUNNING', error, cause = '' } = now;
      return status === 'RUNNING' ? undefined : { status, error, cause };
    },
    close: () => client.destroy(),
  };
}
