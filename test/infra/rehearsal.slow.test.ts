import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import {
  CreateStateMachineCommand,
  DescribeExecutionCommand,
  SFNClient,
  StartExecutionCommand,
} from '@aws-sdk/client-sfn';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { parse } from 'yaml';
import { labUnavailable } from '../../lib/lab/lab.ts';
import { OPT_IN_TAG } from '../../lib/providers/aws-rights.ts';
import { startFaultProxy } from '../support/fault-proxy.ts';
import { evictionIgnoresBudget } from '../support/faults.ts';
import { apply, kubectl, useLab } from '../support/lab.ts';
import { startMoto } from '../support/moto.ts';
import { exampleFiles, sourceWith } from '../support/own-scenarios.ts';
import { arn } from '../support/stack/deployed.ts';
import { isAllowed, refused } from '../support/stack/iam.ts';
import { packageWith } from '../support/stack/packaged.ts';
import { metricValues, rehearse } from '../support/stack/rehearsal.ts';
import { installRuntimeClient, node24, startRuntime } from '../support/stack/runtime-client.ts';

const SCENARIO = 'terminal-pod-eviction';
const PATIENTLY = { timeout: 300_000, interval: 250 };

const lab = useLab({ nodes: 1 });
let stack;
let stage;
let proxy;
let fault;
let kubeconfig;
let runtimeClient;

beforeAll(async () => {
  if (labUnavailable()) return;
  const node = await node24();
  // On a fresh machine it compiles while the nights pass.
  runtimeClient = installRuntimeClient();
  runtimeClient.catch(() => undefined);
  const common = { image: lab().image, scenarios: [SCENARIO] };
  const config = {
    scenarioFiles: ['web-eviction.ts', 'unfit.ts'],
    schedule: 'cron(0 4 * * ? *)',
    timezone: 'Europe/Berlin',
    clusters: [
      {
        name: 'staging',
        eks: { name: 'staging', region: 'eu-west-1' },
        allow: ['remove-node'],
        nodes: 'pool=canary',
        ...common,
      },
      { name: 'on-prem', kubeconfig: { secret: 'seatrial/on-prem' }, ...common },
    ],
  };
  const unfit = sourceWith("steps: () => [s.arrange('Look', async () => { throw new s.Unfit('not here'); })],");
  stack = await packageWith(config, { ...exampleFiles(lab().image), 'unfit.ts': unfit });
  // Both are the lab. Only staging is reached through the proxy, which stands where EKS's endpoint would.
  proxy = await startFaultProxy(lab().kubeconfig, (exchange) => fault?.(exchange));
  kubeconfig = await readFile(lab().kubeconfig, 'utf8');
  const staging = parse(await readFile(proxy.kubeconfig, 'utf8')).clusters[0].cluster.server;
  stage = await rehearse(stack, { node, eks: { staging }, secrets: { 'seatrial/on-prem': kubeconfig } });
  await installAddon('v1');
});

afterAll(async () => {
  await stage?.stop();
  await proxy?.close();
  await stack?.remove();
});

function installAddon(version) {
  const labels = { app: 'policy-agent' };
  const containers = [{ name: 'agent', image: `registry.invalid/policy-agent:${version}` }];
  return apply(lab(), {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: 'policy-agent', namespace: 'kube-system' },
    spec: { replicas: 0, selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } },
  });
}

const ourNamespaces = async () =>
  (await kubectl(lab(), 'get', 'namespaces', '-o', 'name')).match(/seatrial-(?!system)\S+/g) ?? [];
const stored = async (key) => JSON.parse((await stage.store.get(key)).body);
const scenarioMachine = () =>
  stack.ofType('AWS::StepFunctions::StateMachine').find(({ arn }) => arn.endsWith(SCENARIO));

/** What a result says, apart from when and where. */
const findings = ({ verdict, cleanup, invariants }) => ({
  verdict,
  cleanup,
  invariants: invariants.map(({ id, verdict }) => [id, verdict]),
});

/** Does what the scheduler does. */
async function night(scheduledTime = `${new Date().toISOString().slice(0, 19)}Z`) {
  const { Arn, Input } = stack.resources.RunSchedule.Properties.Target;
  const before = stage.lines.length;
  const input = JSON.parse(Input.replace('<aws.scheduler.scheduled-time>', scheduledTime));
  const execution = await stage.workflows.execute(Arn, input);
  const lines = stage.lines.slice(before);
  const violations = metricValues(lines, stack.resources.InvariantViolatedAlarm.Properties);
  return { execution, scheduledTime, lines, violations, alerts: await stage.inbox() };
}

let first;
let passing;

describe('four nights of the packaged stack', () => {
  test('night 1 passes silently, and feeds the missing-run alarm of each cluster', async () => {
    first = await night();
    expect(first.execution).toMatchObject({ status: 'SUCCEEDED', output: { verdict: 'passed' } });
    expect(first.alerts).toEqual([]);
    expect(first.violations).toEqual([0]);
    const { results } = await stored(`runs/${first.execution.output.runId}/result.json`);
    expect(results.map(({ cluster, verdict }) => `${cluster} ${verdict}`)).toEqual([
      'staging passed',
      'on-prem passed',
    ]);
    passing = findings(results[1]);

    const missing = stack.ofType('AWS::CloudWatch::Alarm').filter(({ id }) => id.startsWith('NoRunOn'));
    const finished = missing.map(({ Properties }) =>
      metricValues(first.lines, Properties.Metrics[0].MetricStat.Metric),
    );
    expect(finished).toEqual([[1], [1]]);
  });

  test('a second delivery of that schedule starts nothing', async () => {
    const requests = proxy.seen.length;
    const again = await night(first.scheduledTime);
    expect(again.execution).toMatchObject({ status: 'SUCCEEDED', output: { duplicate: true } });
    expect(proxy.seen).toHaveLength(requests);
  });

  test('night 2, with a fault, gives one alert that names the invariant and the change', async () => {
    await installAddon('v2');
    fault = evictionIgnoresBudget;
    const { execution, alerts, violations } = await night();
    expect(execution).toMatchObject({ status: 'FAILED', error: 'InvariantViolated' });
    expect(execution.cause).toContain(`${SCENARIO} on staging: `);
    expect(alerts).toHaveLength(1);
    expect(alerts[0].Subject).toContain(`FAILED ${SCENARIO} on staging`);
    expect(alerts[0].Message).toContain('ready-pod-refused');
    expect(alerts[0].Message).toMatch(/since the last pass: .*policy-agent.*v1 -> .*v2/);
    expect(alerts[0].Message).not.toContain('on-prem');

    const { ComparisonOperator, Threshold, Statistic } = stack.resources.InvariantViolatedAlarm.Properties;
    expect([Statistic, ComparisonOperator]).toEqual(['Sum', 'GreaterThanOrEqualToThreshold']);
    expect(violations).toHaveLength(1);
    expect(violations[0]).toBeGreaterThanOrEqual(Threshold);
    expect(first.violations[0]).toBeLessThan(Threshold);
  });

  test('night 3 is red again and adds no alert', async () => {
    const { execution, alerts } = await night();
    expect(execution).toMatchObject({ status: 'FAILED', error: 'InvariantViolated' });
    expect(alerts).toEqual([]);
  });

  test('night 4 reports the recovery, and nothing is left in the cluster', async () => {
    fault = undefined;
    const { execution, alerts, violations } = await night();
    expect(execution).toMatchObject({ status: 'SUCCEEDED', output: { verdict: 'passed' } });
    expect(alerts.map(({ Subject }) => Subject)).toEqual([expect.stringContaining(`RECOVERED ${SCENARIO} on staging`)]);
    expect(violations).toEqual([0]);
    expect(await ourNamespaces()).toEqual([]);
  });
});

describe('the sweeper', () => {
  test('cleans up on the status event of a stopped execution, and the run is inconclusive', async () => {
    const stop = new AbortController();
    const listener = ({ state }) => state.startsWith('Protect both') && stop.abort();
    stage.listeners.add(listener);
    onTestFinished(() => void stage.listeners.delete(listener));
    const input = { cluster: 'staging' };
    const execution = await stage.workflows.execute(scenarioMachine().arn, input, {
      name: 'stopped',
      signal: stop.signal,
    });
    await stage.workflows.idle();
    expect(execution.status).toBe('ABORTED');
    expect(await ourNamespaces()).toHaveLength(1);

    const executionArn = `arn:aws:states:local:000000000000:execution:seatrial-${SCENARIO}:stopped`;
    const { failed, payload } = await stage.invoke(stack.functionNamed('sweep'), {
      source: 'aws.states',
      'detail-type': 'Step Functions Execution Status Change',
      detail: { executionArn, stateMachineArn: scenarioMachine().arn, status: 'ABORTED', input: JSON.stringify(input) },
    });
    expect({ failed, payload }).toMatchObject({ failed: false, payload: { concluded: [expect.any(String)] } });
    expect(await ourNamespaces()).toEqual([]);
    expect((await stage.inbox()).map(({ Subject }) => Subject)).toEqual([expect.stringContaining('INCONCLUSIVE')]);
  });

  test('has nothing to do or say on its schedule after that', async () => {
    const { Input } = stack.resources.SweepSchedule.Properties.Target;
    const { payload, log } = await stage.invoke(stack.functionNamed('sweep'), JSON.parse(Input));
    expect(payload).toEqual({ concluded: [], clusters: [] });
    expect(await stage.inbox()).toEqual([]);
    for (const alarm of ['AlertsWaitingAlarm', 'AlertsGivenUpAlarm']) {
      expect(metricValues(log, stack.resources[alarm].Properties)).toEqual([0]);
    }
  });
});

test("moto's interpreter, with the step function under aws-lambda-ric on Node 24, reaches the same result", async () => {
  const step = stack.functionNamed('step');
  const runtime = await startRuntime(await runtimeClient, step.arn, stage.environmentOf(step));
  onTestFinished(() => runtime.stop());
  expect(await runtime.invoke({ task: 'stpe' })).toMatchObject({ failed: true, payload: { errorType: 'UsageError' } });

  const calls = [];
  // moto sends its Lambda calls to the port in MOTO_PORT.
  const lambda = createServer(async (request, response) => {
    const called = decodeURIComponent(request.url.split('/')[3]);
    const event = await json(request);
    calls.push(`asked ${event.step ?? event.task}`);
    const target = stack.ofType('AWS::Lambda::Function').find(({ arn }) => arn === called);
    const { failed, payload } = await (called === step.arn ? runtime.invoke(event) : stage.invoke(target, event));
    calls.push(`answered ${JSON.stringify(payload).slice(0, 200)}`);
    response.writeHead(200, failed ? { 'X-Amz-Function-Error': 'Unhandled' } : {}).end(JSON.stringify(payload));
  });
  await once(lambda.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void lambda.close());
  const moto = await startMoto({ MOTO_PORT: String(lambda.address().port) });
  onTestFinished(() => moto.stop());
  await fetch(`${moto.endpoint}/moto-api/config`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ stepfunctions: { execute_state_machine: true } }),
  });

  const { Properties } = scenarioMachine();
  const sfn = new SFNClient(moto.clientConfig);
  const { stateMachineArn } = await sfn.send(
    new CreateStateMachineCommand({
      name: Properties.StateMachineName,
      roleArn: Properties.RoleArn,
      definition: JSON.stringify(stack.definitionOf(Properties)),
    }),
  );
  const { executionArn } = await sfn.send(
    new StartExecutionCommand({ stateMachineArn, name: 'on-moto', input: '{"cluster": "on-prem"}' }),
  );
  const hasEnded = async () => {
    const execution = await sfn.send(new DescribeExecutionCommand({ executionArn }));
    return execution.status !== 'RUNNING' && execution;
  };
  const ended = await vi.waitUntil(hasEnded, PATIENTLY).catch((cause) => {
    const logs = `${calls.join('\n')}\n${runtime.log().slice(-2000)}\n${moto.log()}`;
    throw new Error(`The execution did not end. Its calls, and the logs of the function and moto:\n${logs}`, { cause });
  });

  expect(ended).toMatchObject({ status: 'SUCCEEDED' });
  const { results } = await stored(`runs/${JSON.parse(ended.output).runId}/result.json`);
  expect(results.map(findings)).toEqual([passing]);
  expect(results[0].executionArn).toBe(executionArn);
  expect(runtime.log()).toContain('"step":"Evict the finished pod"');
  // One warm process served every step, and no line carries the names of an earlier invocation.
  expect(
    runtime
      .log()
      .split('\n')
      .filter((line) => line.includes('"task":"clean-up"') && line.includes('"step":')),
  ).toEqual([]);
});

test("users' scenarios run from the packages alone: the manual's passes, and an error of theirs is known for ours", async () => {
  const input = { cluster: 'on-prem', scenarios: ['web-eviction', 'mine'] };
  const before = await stage.store.list('runs/');
  await stage.workflows.execute(stack.outputs.FleetMachineArn, input);
  const key = (await stage.store.list('runs/')).find(
    (each) => /^runs\/[^/]+\/result/.test(each) && !before.includes(each),
  );
  expect((await stored(key)).results).toMatchObject([
    { scenario: 'web-eviction', verdict: 'passed', cleanup: 'complete' },
    { scenario: 'mine', verdict: 'skipped', reason: 'not here' },
  ]);
  expect(await ourNamespaces()).toEqual([]);
});

describe('all of the above', () => {
  test("made only AWS calls that the caller's role in the template allows", async () => {
    const { calls } = stage.gateway;
    expect(await refused(stack, calls)).toEqual([]);
    expect([...new Set(calls.map(({ action }) => action))].sort()).toEqual([
      'eks:DescribeCluster',
      's3:DeleteObject',
      's3:GetObject',
      's3:ListBucket',
      's3:PutObject',
      'secretsmanager:GetSecretValue',
      'sns:Publish',
      'sts:AssumeRole',
    ]);
  });

  test('ran under roles of which only remove-node may terminate an instance', async () => {
    const termination = {
      action: 'autoscaling:TerminateInstanceInAutoScalingGroup',
      resource: arn('autoscaling', 'autoScalingGroup:1:autoScalingGroupName/canary'),
      context: { [`autoscaling:ResourceTag/${OPT_IN_TAG.key}`]: OPT_IN_TAG.value },
    };
    const able = [];
    for (const role of stack.ofType('AWS::IAM::Role')) {
      if (await isAllowed(stack, { role: role.arn, ...termination })) able.push(role.arn);
    }
    expect(able).toEqual([stack.functionNamed('remove-node').Properties.Role]);
  });

  test('logged only JSON, and no credential', () => {
    expect(stage.lines.filter((line) => !line.startsWith('{'))).toEqual([]);
    const log = stage.lines.join('\n');
    const ofTheLab = Object.values(parse(kubeconfig).users[0].user);
    const credentials = [...stage.gateway.issued, ...ofTheLab, 'k8s-aws-v1.'];
    expect(credentials.filter((credential) => log.includes(credential))).toEqual([]);
    expect(log).toContain('"cluster":"staging"');
  });
});
