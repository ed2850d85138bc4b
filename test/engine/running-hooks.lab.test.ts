import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { systemClock } from '../../lib/base/clock.ts';
import { stateOfGroup } from '../../lib/engine/coordination/process-group.ts';
import { upgradeSteps } from '../../lib/kit/upgrade/steps.ts';
import { providersFor } from '../../lib/run/execute/providers-for.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import { sweep } from '../../lib/sweep/tasks.ts';
import { awsError, standInFor } from '../support/aws-stand-in.ts';
import { cli, scratchFolder, startCli } from '../support/cli.ts';
import { confinedAccount } from '../support/confined.ts';
import { apply, kubectl, useLab } from '../support/lab.ts';
import { scenarioOf } from '../support/scenario-of.ts';
import { dependenciesFor, runTrial } from '../support/trials.ts';

const lab = useLab({ nodes: 1 });
const home = scratchFolder(afterAll);
/** Everything here is done as the identity of `seatrial rbac`, under its admission policy. */
let on;

beforeAll(async () => {
  on = { ...lab(), kubeconfig: await confinedAccount(lab(), home, builtInScenarios, '--allow', 'upgrade') };
  const labels = { app: 'web' };
  const template = {
    metadata: { labels },
    spec: { containers: [{ name: 'main', image: on.image, command: ['sleep', '3600'] }] },
  };
  const spec = { selector: { matchLabels: labels }, template };
  await apply(lab(), { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web' }, spec });
  await kubectl(lab(), 'rollout', 'status', 'deployment/web');
});

const onLock = (verb, ...args) =>
  kubectl(lab(), '-n', 'seatrial-system', verb, 'lease', 'seatrial-disruption', ...args);
afterEach(() => onLock('delete', '--ignore-not-found'));

async function lock() {
  const { spec, metadata } = JSON.parse(await onLock('get', '-o', 'json'));
  const annotations = Object.entries(metadata.annotations ?? {});
  return { holder: spec.holderIdentity, annotations, records: annotations.map(([, text]) => JSON.parse(text)) };
}
const FREE = { holder: undefined, annotations: [], records: [] };
const patchLock = (patch) => onLock('patch', '--type=merge', '-p', JSON.stringify(patch));

/** A command that runs until it is told to end. */
function slowCommand() {
  const dir = scratchFolder();
  const [started, go] = [join(dir, 'started'), join(dir, 'go')];
  writeFileSync(go, '');
  return {
    dir,
    // It also ends when the test's folder goes.
    text: `echo $$ >${started}; echo under way; while test -e ${go} && ! test -s ${go}; do sleep 0.1; done`,
    pid: () => Number(readFileSync(started, 'utf8')),
    async end() {
      const [{ work }] = (await lock()).records;
      writeFileSync(go, 'now');
      await expect.poll(() => stateOfGroup(work.group), { timeout: 30_000 }).toBe('ended');
    },
  };
}

const observer = (limits) => scenarioOf(upgradeSteps({ hold: 0, ...limits }), { kind: 'read-only-guard' });

function upgrade(hook, limits, dependencies = {}) {
  return runTrial(observer(limits), { on, cluster: { allow: ['upgrade'], hooks: { upgrade: hook } }, dependencies });
}

/** An upgrade whose timeout passes as soon as its hook is under way, however slow the machine. */
function timedOut(hook, isUnderWay = (said) => said.includes('upgrade hook: under way')) {
  const said = [];
  const clock = { ...systemClock, now: () => Date.now() + (isUnderWay(said) ? 120_000 : 0) };
  return upgrade(hook, { timeout: 60_000 }, { clock, progress: ({ message }) => said.push(message) });
}

/** Another upgrade, whose patience runs out as soon as it says that it is waiting. */
async function nextUpgrade(dependencies = {}) {
  const ran = join(scratchFolder(), 'ran');
  const said = [];
  const clock = { ...systemClock, now: () => Date.now() + (said.length > 0 ? 16 * 60_000 : 0) };
  const progress = ({ message }) => message?.startsWith('waiting for the disruption lock') && said.push(message);
  const limits = { timeout: 60_000, commandSuffices: true };
  const { result } = await upgrade(`touch ${ran}`, limits, { clock, progress, ...dependencies });
  return { result, said: said.join('\n'), ran: existsSync(ran) };
}

async function swept(options, more = {}) {
  const { dependencies, close } = dependenciesFor([], { on, dependencies: more });
  onTestFinished(close);
  return (await sweep(dependencies, options)).clusters[0].runs;
}

test('a command that outlasts the timeout keeps the lock, which is free once it has ended', async () => {
  const command = slowCommand();
  const { result } = await timedOut(command.text);
  const running = `the upgrade hook of run ${result.runId} is still running, as process group ${command.pid()}`;
  expect(result).toMatchObject({ verdict: 'inconclusive', leftovers: [expect.stringContaining(running)] });
  expect(result.remedy).toBe('Raise its timeout.');
  expect(await nextUpgrade()).toMatchObject({
    ran: false,
    said: expect.stringContaining(running),
    result: { verdict: 'inconclusive', reason: expect.stringContaining(running) },
  });

  await command.end();
  await expect.poll(lock, { timeout: 30_000 }).toEqual(FREE);
});

describe('from a terminal', () => {
  async function gate(command, signal) {
    const args = ['run', 'workload-guard', '--set', 'workload-guard.namespaces=default', '--allow', 'upgrade'];
    const run = startCli([...args, '--hook', `upgrade=${command.text}`, '--kubeconfig', on.kubeconfig], {
      cwd: command.dir,
    });
    await run.said('upgrade hook: under way');
    process.kill(run.pid, signal);
    return run.ended;
  }
  const sweepIn = ({ dir }, ...args) => cli(['sweep', '--kubeconfig', on.kubeconfig, ...args], { cwd: dir });

  test('after SIGTERM the run and even a forced sweep say that the hook runs; a sweep frees the lock after it', async () => {
    const command = slowCommand();
    const stopped = await gate(command, 'SIGTERM');
    const told = { status: 3, stdout: expect.stringContaining(`is still running, as process group ${command.pid()}`) };
    expect(stopped).toMatchObject(told);
    expect(await sweepIn(command, '--force')).toMatchObject(told);

    await command.end();
    expect((await sweepIn(command)).status).toBe(0);
    expect(await lock()).toEqual(FREE);
  });

  test('after kill -9 the lock outlasts its Lease, and the next run takes it once the hook has ended', async () => {
    const command = slowCommand();
    await gate(command, 'SIGKILL');
    expect(await swept({})).toMatchObject([{ state: 'alive', notes: [expect.stringContaining('is still running')] }]);
    await patchLock({ spec: { renewTime: '2020-01-01T00:00:00.000000Z' } });
    expect(await nextUpgrade()).toMatchObject({ ran: false, said: expect.stringContaining('is still running') });

    await command.end();
    expect(await nextUpgrade()).toMatchObject({ ran: true, result: { verdict: 'passed', cleanup: 'complete' } });
    expect(await lock()).toEqual(FREE);
  });
});

test("another machine's command keeps the lock until a sweep is forced", async () => {
  await timedOut(slowCommand().text);
  const { annotations, records } = await lock();
  Object.assign(records[0].work.group, { machine: 'another', host: 'runner-7' });
  await patchLock({ metadata: { annotations: { [annotations[0][0]]: JSON.stringify(records[0]) } } });

  const leftovers = [expect.stringMatching(/may still be running, .* on runner-7\. .*seatrial sweep --force$/)];
  expect(await swept({})).toMatchObject([{ state: 'hook-running', leftovers }]);
  expect(await swept({ force: true, dryRun: true })).toMatchObject([{ state: 'dead' }]);
  expect((await lock()).records).toHaveLength(1);
  expect(await swept({ force: true })).toMatchObject([{ state: 'removed' }]);
  expect(await lock()).toEqual(FREE);
});

test('an update of the platform keeps the lock after the command that started it, until it is over', async () => {
  const started = join(scratchFolder(), 'started');
  const update = { id: 'u1', of: 'the control plane', state: 'running' };
  const upgrades = { updates: async () => (existsSync(started) ? [update] : []) };
  const platform = { providers: (cluster) => ({ ...providersFor(cluster, 'terminal'), upgrades }) };
  const interrupt = new AbortController();
  const progress = ({ message }) => message === 'the upgrade has begun' && interrupt.abort();
  const { result } = await upgrade(
    `touch ${started}`,
    { timeout: 60_000 },
    { ...platform, progress, interrupt: interrupt.signal },
  );

  const inProgress = expect.stringContaining('the update u1 of the control plane is still in progress');
  expect(result.leftovers).toContainEqual(inProgress);
  expect(await nextUpgrade(platform)).toMatchObject({ ran: false, said: inProgress });
  update.state = 'succeeded';
  expect(await nextUpgrade(platform)).toMatchObject({ ran: true, result: { cleanup: 'complete' } });
  expect(await lock()).toEqual(FREE);
});

describe('a Lambda function', () => {
  const hook = { function: 'arn:aws:lambda:eu-west-1:111122223333:function:upgrade' };

  test('that has only started the upgrade keeps the lock when the run is interrupted', async () => {
    const interrupt = new AbortController();
    await standInFor('LAMBDA', () => {
      interrupt.abort();
      return { body: 'null' };
    });
    const { result } = await upgrade(hook, { timeout: 60_000 }, { interrupt: interrupt.signal });
    const inProgress = expect.stringMatching(/the upgrade that .* may still be in progress/);
    expect(result.leftovers).toEqual([inProgress]);
    expect(await nextUpgrade()).toMatchObject({ ran: false, said: inProgress });
  });

  test('whose answer is lost keeps the lock for as long as it can run', async () => {
    const lambda = vi.fn(() => awsError(500, 'ServiceException', 'lost'));
    await standInFor('LAMBDA', lambda);
    const { result } = await timedOut(hook, () => lambda.mock.calls.length > 0);
    expect(result.notes).toContainEqual(
      expect.stringMatching(/may still be running in Lambda\. The lock is free again at/),
    );
    expect((await nextUpgrade()).ran).toBe(false);
  });

  test('whose upgrade is seen to settle keeps nothing', async () => {
    // No kubelet stands behind this node, so its status stays as it is set.
    await apply(lab(), { apiVersion: 'v1', kind: 'Node', metadata: { name: 'idle' } });
    onTestFinished(() => kubectl(lab(), 'delete', 'node', 'idle'));
    const setVersion = (kubeletVersion) =>
      kubectl(
        lab(),
        'patch',
        'node',
        'idle',
        '--subresource=status',
        '-p',
        JSON.stringify({ status: { nodeInfo: { kubeletVersion } } }),
      );
    await setVersion('v1.33.0');
    await standInFor('LAMBDA', () => setVersion('v1.34.0').then(() => ({ body: 'null' })));
    expect((await upgrade(hook, { timeout: 60_000 })).result).toMatchObject({ verdict: 'passed', cleanup: 'complete' });
    expect(await lock()).toEqual(FREE);
  });

  test('that Lambda refuses keeps nothing', async () => {
    await standInFor('LAMBDA', () => awsError(403, 'AccessDeniedException', 'no'));
    const { result } = await upgrade(hook, { timeout: 60_000 });
    expect(result).toMatchObject({ reason: expect.stringContaining('could not be invoked'), cleanup: 'complete' });
    expect(await lock()).toEqual(FREE);
  });
});

test('a hook does not start if the lock has gone to another run just before', async () => {
  const ran = join(scratchFolder(), 'ran');
  const providers = (cluster) => {
    const real = providersFor(cluster, 'terminal');
    const run = async (errand) => {
      await patchLock({ spec: { holderIdentity: 'seatrial-other' } });
      return real.hook('upgrade').run(errand);
    };
    return { ...real, hook: () => ({ mayOnlyStart: false, run }) };
  };
  const { result } = await upgrade(`touch ${ran}`, { timeout: 60_000 }, { providers });
  expect(result.reason).toBe('the upgrade hook was not started, since the run no longer holds the disruption lock');
  expect(existsSync(ran)).toBe(false);
});
