import { expect, onTestFinished, test } from 'vitest';
import { systemClock } from '../../lib/base/clock.ts';
import { disrupt, restore } from '../../lib/engine/trial/step.ts';
import { cordon } from '../../lib/kubernetes/client/cordons.ts';
import { NODES } from '../../lib/kubernetes/objects/kinds.ts';
import { targetOf } from '../../lib/kubernetes/objects/target.ts';
import { alertsOfRun } from '../../lib/run/conclude/conclude-run.ts';
import { sweep, sweepTasks } from '../../lib/sweep/tasks.ts';
import { runLocally } from '../../lib/workflow/run-locally.ts';
import { apply, kubectl, useLab } from '../support/lab.ts';
import { memoryStore } from '../support/memory-store.ts';
import { scenarioOf } from '../support/scenario-of.ts';
import { dependenciesFor } from '../support/trials.ts';

const lab = useLab({ nodes: 2 });

const OURS = { 'app.kubernetes.io/managed-by': 'seatrial' };
const cluster = { allow: ['drain'], nodes: 'kubernetes.io/os=linux' };
const hurried = {
  now: systemClock.now,
  sleep: (ms, signal) => systemClock.sleep(ms >= 10_000 && ms < 20_000 ? ms / 20 : ms, signal),
};

const names = async (kind) =>
  (await kubectl(lab(), 'get', kind, '-o', 'jsonpath={.items[*].metadata.name}')).split(' ');
const cordoned = () => kubectl(lab(), 'get', 'nodes', '-o', 'jsonpath={.items[?(@.spec.unschedulable)].metadata.name}');
const expire = (namespace) =>
  kubectl(
    lab(),
    '-n',
    namespace,
    'patch',
    'lease',
    'seatrial-run',
    '--type=merge',
    '-p',
    '{"spec":{"renewTime":"2020-01-01T00:00:00.000000Z"}}',
  );
const read = async (store, key) => JSON.parse((await store.get(key)).body);

function setUp(scenario, more = {}) {
  const { dependencies, close } = dependenciesFor([scenario], {
    on: lab(),
    cluster,
    dependencies: { clock: hurried, ...more },
  });
  onTestFinished(close);
  return dependencies;
}

/** Starts a run that cordons node-1. Its workflow then stands still, as when its execution has been stopped. */
async function deadRun({ inFlight = false, origin = 'terminal' } = {}) {
  const seen = { undone: 0 };
  const { promise: stuck, resolve } = withResolvers();
  const cordonNode = async (run) => {
    await cordon(run.cluster, targetOf(await run.cluster.get(NODES, { name: 'node-1' })), run.namespace);
    Object.assign(seen, { namespace: run.namespace, id: run.id });
    if (!inFlight) return;
    resolve();
    await run.hold({ within: 3_600_000 }).catch((error) => Object.assign(seen, { endedBy: error.message }));
  };
  const scenario = scenarioOf([disrupt('Cordon', cordonNode)], {
    needs: { allow: ['drain'] },
    undo: () => restore('Undo', async () => seen.undone++),
  });
  const dependencies = setUp(scenario, { origin });
  const around = async (event, invoke) => {
    const answer = await invoke();
    return event.step === 'Cordon' ? new Promise(() => resolve()) : answer;
  };
  void runLocally(dependencies, { cluster: 'lab' }, { machine: 'probe', around });
  await stuck;
  return { seen, scenario, dependencies };
}

function withResolvers() {
  const made = {};
  made.promise = new Promise((resolve) => Object.assign(made, { resolve }));
  return made;
}

test("a live run is left alone; a dead one is removed from what is in the cluster, and others' things are not", async () => {
  const { seen, scenario } = await deadRun();
  await kubectl(lab(), 'cordon', 'node-2');
  onTestFinished(() => kubectl(lab(), 'uncordon', 'node-2'));
  const namespace = (name, labels) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } });
  await apply(lab(), namespace('seatrial-theirs', {}), namespace('labelled', OURS));
  const stranger = setUp(scenario, { store: memoryStore() });
  const states = async (options) => (await sweep(stranger, options)).clusters[0].runs.map(({ state }) => state);

  expect(await states({})).toEqual(['alive']);
  await expire(seen.namespace);
  expect([await states({ dryRun: true }), await cordoned()]).toEqual([['dead'], 'node-1 node-2']);
  expect([await states({}), await cordoned(), seen.undone]).toEqual([['removed'], 'node-2', 0]);
  expect((await names('namespaces')).filter((name) => /seatrial|labelled/.test(name))).toEqual([
    'labelled',
    'seatrial-system',
    'seatrial-theirs',
  ]);
  expect(await states({ force: true })).toEqual([]);
});

test("with the run's own store, a forced sweep also runs its undo and gives it an inconclusive result", async () => {
  const { seen, dependencies } = await deadRun();
  expect((await sweep(dependencies, { force: true })).concluded).toEqual([seen.id.runId]);
  expect([seen.undone, await cordoned()]).toEqual([1, '']);
  expect(await read(dependencies.store, `runs/${seen.id.runId}/result.json`)).toMatchObject({
    verdict: 'inconclusive',
    results: [{ reason: 'the run died, and was cleaned up by a sweep', cleanup: 'complete' }],
  });
  expect(await dependencies.store.list('open-runs/')).toEqual([]);
});

test('the event of a stopped execution ends its invocation in flight, cleans up, and alerts', async () => {
  const { seen, dependencies } = await deadRun({ inFlight: true, origin: 'aws' });
  const { executionId } = await read(dependencies.store, `runs/${seen.id.runId}/plan.json`);
  const ended = (executionArn) =>
    sweepTasks({ task: 'execution-ended', executionArn, input: '{"cluster": "lab"}' }, dependencies);

  expect([(await ended('another')).clusters[0].runs, await cordoned()]).toEqual([[], 'node-1']);
  await ended(executionId);
  expect([seen.endedBy, seen.undone, await cordoned()]).toEqual(['a sweep ended the run', 1, '']);
  expect(await names('namespaces')).not.toContain(seen.namespace);
  expect(await alertsOfRun(dependencies.store, seen.id.runId)).toMatchObject([
    { title: expect.stringContaining('INCONCLUSIVE') },
  ]);
});

test('a cordon whose run has no namespace any more is lifted, unless someone has set it anew', async () => {
  const dependencies = setUp(scenarioOf([]));
  const api = await dependencies.connect(dependencies.config.clusters[0]);
  for (const node of (await api.list(NODES)).items) await cordon(api, targetOf(node), 'seatrial-gone');
  await kubectl(lab(), 'uncordon', 'node-2');
  await kubectl(lab(), 'cordon', 'node-2');
  onTestFinished(() => kubectl(lab(), 'uncordon', 'node-2'));
  await sweep(dependencies, {});
  expect(await cordoned()).toBe('node-2');
  expect(await kubectl(lab(), 'get', 'nodes', '-o', 'yaml')).not.toContain('seatrial-gone');
});

test('what a scheduled sweep cannot remove is named and told once, tried again, and then told to be gone', async () => {
  const pod = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name: 'client',
      namespace: 'seatrial-stuck',
      finalizers: ['example.com/hold'],
      annotations: { 'seatrial.dev/removal-order': '1' },
    },
    spec: {
      nodeName: 'nowhere',
      terminationGracePeriodSeconds: 0,
      automountServiceAccountToken: false,
      containers: [{ name: 'main', image: lab().image }],
    },
  };
  await apply(lab(), { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'seatrial-stuck', labels: OURS } });
  await kubectl(lab(), '-n', 'seatrial-stuck', 'wait', '--for=create', 'serviceaccount/default');
  await apply(lab(), pod, {
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: { name: 'seatrial-run', namespace: 'seatrial-stuck' },
  });
  const dependencies = setUp(scenarioOf([]), { origin: 'aws', connect: setUp(scenarioOf([])).connect });
  const news = async (cleanupTimeout) => {
    await sweepTasks({ task: 'sweep' }, { ...dependencies, config: { ...dependencies.config, cleanupTimeout } });
    const { entries } = await read(dependencies.store, 'history/lab/sweep.json');
    return entries.at(-1).answer.changes.map(({ kind, phase, detail }) => `${kind} ${phase}: ${detail}`);
  };

  expect(await news('1s')).toEqual([
    expect.stringMatching(/^leftovers new: .*pod seatrial-stuck\/client on nowhere is Terminating/),
  ]);
  expect(await news('1s')).toEqual([]);
  await kubectl(
    lab(),
    '-n',
    'seatrial-stuck',
    'patch',
    'pod',
    'client',
    '--type=merge',
    '-p',
    '{"metadata":{"finalizers":null}}',
  );
  expect(await news('2m')).toEqual([expect.stringMatching(/^leftovers resolved/)]);
});
