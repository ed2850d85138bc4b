import { describe, expect, onTestFinished, test } from 'vitest';
import { systemClock } from '../../lib/base/clock.ts';
import { pauseAll, pauseCluster, resumeAll, resumeCluster } from '../../lib/engine/coordination/pause.ts';
import { violated } from '../../lib/engine/judging/invariant.ts';
import { disrupt } from '../../lib/engine/trial/step.ts';
import { namespaceOf } from '../../lib/engine/trial/trial.ts';
import { runLocally } from '../../lib/workflow/run-locally.ts';
import { faultProxy } from '../support/fault-proxy.ts';
import { apply, kubectl, useLab } from '../support/lab.ts';
import { memoryStore } from '../support/memory-store.ts';
import { scenarioOf } from '../support/scenario-of.ts';
import { dependenciesFor, runTrial } from '../support/trials.ts';

// The guards need no pods, so the lab has no nodes. Its namespace controller's five seconds are skipped too.
const lab = useLab({ nodes: 0 });

async function quickLab() {
  const finishesAtOnce = async ({ method, path, forward }) => {
    if (method !== 'DELETE' || !/^\/api\/v1\/namespaces\/[^/]+$/.test(path)) return undefined;
    const answer = await forward();
    await forward({ method: 'PUT', path: `${path}/finalize`, body: { ...answer.body, spec: { finalizers: [] } } });
    return answer;
  };
  return { image: lab().image, kubeconfig: (await faultProxy(lab().kubeconfig, finishesAtOnce)).kubeconfig };
}

/** Every wait is a hundredth as long, so the checks that are made each minute come at once. */
const hurried = { now: systemClock.now, sleep: (ms, signal) => systemClock.sleep(ms / 100, signal) };

function disruption(act = async () => {}, allow = ['drain']) {
  const calls = [];
  const step = disrupt('Disrupt', (run) => {
    calls.push(run.id.cluster);
    return act(run);
  });
  return {
    calls,
    scenario: scenarioOf([step], { needs: { allow } }),
    cluster: { allow, nodes: 'pool=canary', healthTimeout: '0s' },
  };
}

async function attempt({ cluster: more = {}, allow = undefined, act = undefined, ...options } = {}) {
  const { calls, scenario, cluster } = disruption(act, allow);
  const trial = await runTrial(scenario, { on: await quickLab(), cluster: { ...cluster, ...more }, ...options });
  return { ...trial, disrupted: calls.length > 0 };
}

async function temporarily(object) {
  await apply(lab(), object);
  const { kind, metadata } = object;
  onTestFinished(() => kubectl(lab(), 'delete', kind, metadata.name, '-n', metadata.namespace ?? 'default'));
}

const setLock = (spec) =>
  kubectl(
    lab(),
    '-n',
    'seatrial-system',
    'patch',
    'lease',
    'seatrial-disruption',
    '--type=merge',
    '-p',
    JSON.stringify({ spec }),
  );
const microTime = (ms) => new Date(ms).toISOString().replace('Z', '000Z');

describe('the disruption lock', () => {
  test('of 10 disruptive runs started at once, never two disrupt together', async () => {
    let [inside, most] = [0, 0];
    const act = async (run) => {
      most = Math.max(most, ++inside);
      await run.hold({ within: 200 });
      inside--;
    };
    const clock = { ...hurried, sleep: (ms, signal) => systemClock.sleep(ms <= 2000 ? ms / 4 : ms, signal) };
    const trials = await Promise.all(Array.from({ length: 10 }, () => attempt({ act, dependencies: { clock } })));
    expect(trials.map(({ result, disrupted }) => [result.verdict, result.cleanup, disrupted])).toEqual(
      Array(10).fill(['passed', 'complete', true]),
    );
    expect(most).toBe(1);
  });

  test("a lock that has expired by the server's clock is taken, however wrong our clock is", async () => {
    await setLock({
      holderIdentity: 'seatrial-dead',
      leaseDurationSeconds: 600,
      renewTime: microTime(Date.now() - 660_000),
    });
    const slow = { ...systemClock, now: () => Date.now() - 1_800_000 };
    expect((await attempt({ dependencies: { clock: slow } })).result.verdict).toBe('passed');
  });

  test('a lock that is alive is waited for, even by a run whose clock is half an hour ahead', async () => {
    await setLock({ holderIdentity: 'seatrial-other', leaseDurationSeconds: 600, renewTime: microTime(Date.now()) });
    const fast = { ...systemClock, now: () => Date.now() + 1_800_000 };
    const said = [];
    const progress = ({ message }) => message && said.push(message) && setLock({ holderIdentity: null });
    expect((await attempt({ dependencies: { clock: fast, progress } })).result.verdict).toBe('passed');
    expect(said).toEqual(['waiting for the disruption lock, held by seatrial-other']);
  });

  test('a run that has lost the lock disrupts nothing, and leaves the lock to its holder', async () => {
    onTestFinished(() => setLock({ holderIdentity: null }));
    const around = async (event, invoke) => {
      if (event.step === 'Disrupt')
        await setLock({ holderIdentity: 'seatrial-other', renewTime: microTime(Date.now()) });
      return invoke();
    };
    const { result, disrupted } = await attempt({ around });
    expect([result.verdict, result.cleanup, disrupted]).toEqual(['inconclusive', 'complete', false]);
    expect(await kubectl(lab(), '-n', 'seatrial-system', 'get', 'lease', 'seatrial-disruption')).toContain(
      'seatrial-other',
    );
  });
});

describe('no disruption starts', () => {
  const skipped = async (options, reason) => {
    const { result, disrupted } = await attempt(options);
    expect([result.verdict, disrupted, result.cleanup]).toEqual(['skipped', false, 'complete']);
    expect(result.reason).toContain(reason);
  };

  test('without its allowance', () => skipped({ cluster: { allow: [] } }, 'it needs --allow drain'));

  test('outside the window', () => {
    const inHours = (hours) => new Date(Date.now() + hours * 3_600_000).toISOString().slice(11, 16);
    return skipped({ cluster: { window: { from: inHours(2), to: inHours(3) } } }, 'disruptions may start only from');
  });

  test('while a target node is not Ready, though another may be', async () => {
    await temporarily({ apiVersion: 'v1', kind: 'Node', metadata: { name: 'down', labels: { pool: 'canary' } } });
    await skipped({}, 'node down is not Ready');
    expect((await attempt({ cluster: { nodes: 'pool=other' } })).disrupted).toBe(true);
  });

  test('while a system workload is short of pods', async () => {
    const template = {
      metadata: { labels: { app: 'dns' } },
      spec: { containers: [{ name: 'dns', image: lab().image }] },
    };
    const spec = { replicas: 2, selector: { matchLabels: { app: 'dns' } }, template };
    await temporarily({
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name: 'coredns', namespace: 'kube-system' },
      spec,
    });
    await skipped({}, 'kube-system/coredns has 0 of 2 pods available');
  });

  test('before the last one has been cleaned up', async () => {
    const labels = { 'app.kubernetes.io/managed-by': 'seatrial', 'seatrial.dev/disruptive': 'true' };
    await apply(lab(), { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'seatrial-old', labels } });
    onTestFinished(() => kubectl(lab(), 'label', 'namespace', 'seatrial-old', 'seatrial.dev/disruptive-'));
    await skipped({}, 'the disruption in namespace seatrial-old has not been cleaned up');
  });

  test("once the night's node removals are used", async () => {
    const options = { allow: ['remove-node'], config: { maxNodeRemovalsPerNight: 1 } };
    // Noon, when one night ends and the next begins, is kept away.
    const offset = Date.parse('2027-01-01T02:00Z') - Date.now();
    const dependencies = { store: memoryStore(), clock: { ...systemClock, now: () => Date.now() + offset } };
    const around = (event, invoke) => invoke().then((answer) => (event.step === 'Disrupt' ? invoke() : answer));
    expect((await attempt({ ...options, dependencies, around })).disrupted).toBe(true);
    await skipped({ ...options, dependencies }, "tonight's 1 node removal (maxNodeRemovalsPerNight) have been used");
  });

  test('on further clusters once two have failed alike', async () => {
    const { calls, scenario, cluster } = disruption();
    const broken = {
      ...scenario,
      invariants: () => [
        {
          id: 'stays',
          guarantee: '',
          kind: 'safety',
          judge: ({ timeline }) =>
            timeline.entries.some(({ step }) => step === 'Disrupt')
              ? violated('broke')
              : { verdict: 'unknown', message: '' },
        },
      ],
    };
    const { dependencies, close } = dependenciesFor([broken], {
      on: await quickLab(),
      cluster,
      config: { concurrency: 1 },
    });
    const [first] = dependencies.config.clusters;
    dependencies.config.clusters = ['a', 'b', 'c'].map((name) => ({ ...first, name }));
    const { result } = await runLocally(dependencies, {}).finally(close);
    expect(calls).toEqual(['a', 'b']);
    expect(result.results[2]).toMatchObject({
      verdict: 'skipped',
      reason: expect.stringContaining('stays of probe failed on a, b'),
    });
  });

  test('after a sweep has taken the run for dead', async () => {
    const around = async (event, invoke) => {
      if (event.step === 'Disrupt')
        await kubectl(lab(), 'delete', 'namespace', namespaceOf(event.trial), '--wait=false');
      return invoke();
    };
    const { result, disrupted } = await attempt({ around });
    expect([result.reason, disrupted]).toEqual(["the run's namespace was deleted, by a sweep or by hand", false]);
  });

  test('on a cluster other than the pinned one', async () => {
    const { result, disrupted } = await attempt({ cluster: { identity: '00000000-0000-0000-0000-000000000000' } });
    expect([result.verdict, disrupted, result.fingerprint]).toEqual(['inconclusive', false, undefined]);
    const identity = await kubectl(lab(), 'get', 'namespace', 'kube-system', '-o', 'jsonpath={.metadata.uid}');
    expect(result.reason).toContain(`has the UID ${identity}`);
    expect((await attempt({ cluster: { identity } })).disrupted).toBe(true);
  });
});

describe('a pause', () => {
  const paused = { verdict: 'skipped', paused: true, cleanup: 'complete' };

  test('of all clusters needs no cluster, and ends when resumed or at its date', async () => {
    const dependencies = { store: memoryStore() };
    await pauseAll(dependencies.store, { reason: 'freeze' });
    const { result } = await runTrial(scenarioOf([]), {
      on: { image: 'busybox', kubeconfig: '/nowhere' },
      dependencies,
    });
    expect(result).toMatchObject({ ...paused, reason: 'all runs are paused (freeze); seatrial resume ends that' });
    await resumeAll(dependencies.store);
    expect((await attempt({ dependencies })).disrupted).toBe(true);
    await pauseAll(dependencies.store, { until: new Date(Date.now() - 1000).toISOString() });
    expect((await attempt({ dependencies })).disrupted).toBe(true);
  });

  test('of all clusters stops a run in flight', async () => {
    const act = (run) => pauseAll(run.store, {}).then(() => run.hold({ within: 3_600_000 }));
    expect((await attempt({ act, dependencies: { clock: hurried } })).result).toMatchObject(paused);
  });

  test('of one cluster stops a run in flight, and those of other stores until it is resumed', async () => {
    const act = (run) => pauseCluster(run.cluster, { reason: 'incident' }).then(() => run.hold({ within: 3_600_000 }));
    expect((await attempt({ act, dependencies: { clock: hurried } })).result).toMatchObject(paused);
    expect(await attempt()).toMatchObject({ result: paused, disrupted: false });
    const { dependencies, close } = dependenciesFor([], { on: lab() });
    expect(await resumeCluster(await dependencies.connect(dependencies.config.clusters[0])).finally(close)).toBe(true);
    expect((await attempt()).disrupted).toBe(true);
  });
});
