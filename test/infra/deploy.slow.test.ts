import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { ListObjectsV2Command, S3Client } from '@aws-sdk/client-s3';
import { expect, onTestFinished, test } from 'vitest';
import { DEPLOYED_FUNCTIONS } from '../../infra/stack/function-roles.ts';
import { awsSettings } from '../support/local-server.ts';
import { startMoto } from '../support/moto.ts';
import { projectFolder, runScript } from '../support/stack/packaged.ts';

/** moto cannot validate a template without cfn-lint beside it, so that one call is answered here. */
async function inFrontOf(moto: string) {
  const server = createServer(async (request, response) => {
    const body = await buffer(request);
    if (body.subarray(0, 2000).includes('Action=ValidateTemplate')) {
      return response.end('<ValidateTemplateResponse><ValidateTemplateResult/></ValidateTemplateResponse>');
    }
    const { expect: _, ...headers } = request.headers;
    const [answer] = await once(
      forward(moto + request.url, { method: request.method, headers, agent: false }).end(body),
      'response',
    );
    return answer.pipe(response.writeHead(answer.statusCode, answer.headers));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return awsSettings(`http://127.0.0.1:${server.address().port}`).env;
}

test('npm run deploy uploads the packages and makes a stack with the outputs that the command line reads', async () => {
  const moto = await startMoto();
  onTestFinished(moto.stop);
  const clusters = [{ name: 'staging', eks: { name: 'staging', region: 'eu-west-1' } }];
  const { folder, remove } = await projectFolder({ schedule: 'cron(0 4 * * ? *)', clusters });
  onTestFinished(remove);

  const { status, stdout, stderr } = await runScript('deploy', folder, await inFrontOf(moto.endpoint));
  expect(status, stdout + stderr).toBe(0);
  expect(stdout).toContain('role/seatrial-cluster-access');

  const { Stacks } = await new CloudFormationClient(moto.clientConfig).send(
    new DescribeStacksCommand({ StackName: 'seatrial' }),
  );
  const outputs = Object.fromEntries(Stacks[0].Outputs.map(({ OutputKey, OutputValue }) => [OutputKey, OutputValue]));
  expect(Object.keys(outputs)).toEqual(
    expect.arrayContaining(['FleetMachineArn', 'StoreLocation', 'TopicArn', 'ConcludeFunctionArn', 'StepFunctionArn']),
  );
  // By this, the next deployment knows the stack for ours.
  expect(Stacks[0].Tags).toContainEqual({ Key: 'seatrial.dev/stack', Value: 'seatrial' });
  const list = new ListObjectsV2Command({ Bucket: outputs.ServerlessDeploymentBucketName });
  const { Contents } = await new S3Client(moto.clientConfig).send(list);
  expect(Contents.map(({ Key }) => Key.split('/').at(-1))).toEqual(
    expect.arrayContaining(DEPLOYED_FUNCTIONS.map((name) => `${name}.zip`)),
  );
});
