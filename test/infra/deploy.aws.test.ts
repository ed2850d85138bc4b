import { readdir } from 'node:fs/promises';
import { CloudFormationClient, CreateStackCommand, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { startMoto } from '../support/moto.ts';
import { projectFolder, runScript } from '../support/stack/packaged.ts';

const STAGING = { name: 'staging', eks: { name: 'staging', region: 'eu-west-1' } };

let moto;
let cloudFormation;
beforeAll(async () => {
  moto = await startMoto();
  cloudFormation = new CloudFormationClient(moto.clientConfig);
});
beforeEach(() => moto.reset());
afterAll(() => moto?.stop());

const stacks = async () => (await cloudFormation.send(new DescribeStacksCommand({}))).Stacks;

async function deploy(config) {
  const { folder, remove } = await projectFolder(config);
  onTestFinished(remove);
  return { ...(await runScript('deploy', folder, moto.env)), files: await readdir(folder) };
}

test('with no seatrial.yaml, the example is not deployed', async () => {
  expect(await deploy()).toMatchObject({ status: 2, stderr: expect.stringContaining('npx seatrial init'), files: [] });
  expect(await stacks()).toEqual([]);
});

test('a cluster that a function cannot reach stops the deployment before anything changes', async () => {
  const { status, stderr, files } = await deploy({
    clusters: [STAGING, { name: 'on-prem', kubeconfig: { path: 'k.yaml' } }],
  });
  expect([status, files]).toEqual([2, ['seatrial.yaml']]);
  expect(stderr).toContain('clusters[1].kubeconfig.path: a Lambda function cannot read');
  expect(await stacks()).toEqual([]);
});

test("someone else's stack of the same name is left alone", async () => {
  const template = { Resources: { Theirs: { Type: 'AWS::SNS::Topic' } } };
  await cloudFormation.send(new CreateStackCommand({ StackName: 'seatrial', TemplateBody: JSON.stringify(template) }));
  expect(await deploy({ clusters: [STAGING] })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("not Seatrial's"),
  });
});
