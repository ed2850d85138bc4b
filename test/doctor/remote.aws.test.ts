import { beforeEach, expect, test, vi } from 'vitest';
import { doctorCommand } from '../../lib/cli/commands/doctor.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import { stepTasks } from '../../lib/workflow/cluster-tasks.ts';
import { standInFor } from '../support/aws-stand-in.ts';
import { output } from '../support/confined.ts';
import { deployed } from '../support/scripted.ts';

// Stand-ins for CloudFormation and Lambda; the step function's own tasks run behind the second. There is no cluster.

const STEP = 'arn:aws:lambda:eu-west-1:123456789012:function:nightly-step';
const STACK = `<DescribeStacksResponse><DescribeStacksResult><Stacks><member><Outputs><member>
  <OutputKey>StepFunctionArn</OutputKey><OutputValue>${STEP}</OutputValue>
</member></Outputs></member></Stacks></DescribeStacksResult></DescribeStacksResponse>`;
let invoked;

beforeEach(async () => {
  const stack = deployed(builtInScenarios, { clusters: [{ name: 'staging' }, { name: 'prod' }] });
  invoked = [];
  await standInFor('CLOUDFORMATION', () => ({ body: STACK }));
  await standInFor('LAMBDA', ({ url, body }) => {
    invoked.push(decodeURIComponent(url));
    return stepTasks(JSON.parse(body), stack).then(
      (answer) => ({ body: answer }),
      ({ message }) => ({ headers: { 'x-amz-function-error': 'Unhandled' }, body: { errorMessage: message } }),
    );
  });
  return vi.unstubAllEnvs;
});

const doctor = (...args) =>
  output(doctorCommand(builtInScenarios), '--remote', '--stack', 'nightly', '--region', 'eu-west-1', ...args);

test("the stack's step function makes the checks, on every cluster that it is configured with", async () => {
  const { text, status } = await doctor('--json');
  const { clusters, store } = JSON.parse(text);
  expect(invoked).toEqual([expect.stringContaining(STEP)]);
  expect(clusters.map(({ name, findings }) => `${name}: ${findings[0].message}`)).toEqual([
    'staging: there is no cluster in this test',
    'prod: there is no cluster in this test',
  ]);
  expect([store.status, status]).toEqual(['ok', 3]);
});

test('--cluster chooses among the deployed clusters', async () => {
  expect((await doctor('--cluster', 'prod')).text).toMatch(/^prod\n(?!.*staging)/s);
  await expect(doctor('--cluster', 'prd')).rejects.toThrow('Did you mean "prod"?');
});
