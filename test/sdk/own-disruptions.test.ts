import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { isUnrecovered } from '../../lib/engine/clean-up/clean-up.ts';
import { undoOf } from '../../lib/engine/clean-up/undo-step.ts';
import { checkPreconditions } from '../../lib/engine/trial/needs.ts';
import { categoryOf } from '../../lib/engine/trial/scenario-kinds.ts';
import { HandOff } from '../../lib/engine/trial/waiting.ts';
import { evaluateOrStandIn } from '../../lib/sdk/loading/stand-ins.ts';
import { scenarioMachine } from '../../lib/workflow/scenario-machine.ts';
import { node } from '../support/nodes.ts';
import { loadMine, sourceWith } from '../support/own-scenarios.ts';
import { added, judge, mark, pod, synced, target } from '../support/timelines.ts';

const mine = async (more) => (await loadMine({ 'mine.ts': sourceWith(more) })).scenario;

/** Each wait looks once. */
function runWith(values, more = {}) {
  const marks = new Map(Object.entries(values).map(([name, value]) => [name, { value }]));
  const marked = ({ name }) => marks.get(name);
  return {
    ...{ namespace: 'ours', marks, marked, recall: marked, objects: () => [], note: vi.fn(), hold: vi.fn() },
    remember: async (key, choose) => marked(key) ?? marks.set(key.name, { value: await choose() }).get(key.name),
    read: (_probe, _subject, ask) => ask(),
    until: async (condition) => condition(),
    poll: (check) => check(),
    instances: () => [],
    ...more,
  };
}

test.for([
  ['True', 'inconclusive', 'the kubelet of node-1 was not seen to start within 1 s'],
  ['Unknown', 'failed', 'kubelet-returns: the kubelet of node-1 did not come back'],
])(
  'when restartSteps sees no new kubelet and the node is Ready=%s, the run is %s',
  async ([ready, verdict, reason]) => {
    const returns = ready === 'True' ? '' : 's.kubeletReturns(1000)';
    const scenario = await mine(`needs: { allow: ['restart'] },
    steps: () => s.restartSteps({ labels: {}, count: 1 }, { within: 1000, hold: 0 }),
    invariants: () => [s.podsSurvive(s.markOf('pods'), { from: s.KUBELET_RESTART }), ${returns}],`);
    const restarted = { name: 'node-1', uid: 'uid-node-1' };
    const run = runWith({ 'restarted-node': restarted, 'earlier-starts': [], 'restart-kubelet': undefined });
    const stop = await scenario
      .steps({})
      .at(-1)
      .act(run)
      .catch(({ message }) => ({ verdict: 'inconclusive', reason: message }));
    const entries = [
      ...[added(0, pod('a')), mark(1, 'user:pods', [target('a')]), mark(2, 'restarted-node', restarted)],
      ...[mark(3, 'restart-kubelet'), mark(1003, 'kubelet-back', false), synced(2000)],
    ];
    const after = { nodes: { 'node-1': node('node-1', { ready: ready === 'True' }) } };
    expect(judge(scenario, entries, { stop, after })).toMatchObject({
      verdict,
      reason: expect.stringContaining(reason),
    });
  },
);

describe('restartSteps, with no hook', () => {
  const k3s = (name) => ({ ...node(name), status: { nodeInfo: { kubeletVersion: 'v1.34.3+k3s1' } } });
  async function stepsOn(nodes) {
    const scenario = await mine(`needs: { allow: ['restart'] },
      steps: () => s.restartSteps({ labels: {}, count: 1 }, { within: 1000, hold: 0 }),`);
    const cluster = { list: async () => ({ items: nodes }) };
    const run = runWith({}, { cluster, providers: { hook() {} }, objects: () => [pod('a')] });
    const [choose, restart] = scenario.steps({});
    return { choose: () => choose.act(run), preview: () => restart.preview(run) };
  }

  test('is skipped on k3s, and its dry run says so', async () => {
    const { choose, preview } = await stepsOn([k3s('node-1')]);
    const skip = { name: 'Unfit', message: expect.stringContaining('node-1 runs k3s') };
    await expect(choose()).rejects.toMatchObject(skip);
    await expect(preview()).rejects.toMatchObject(skip);
  });

  test('passes over a k3s node for another', async () => {
    const { preview } = await stepsOn([k3s('node-1'), node('node-2')]);
    expect(await preview()).toMatchObject([{ name: 'node-2' }]);
  });
});

vi.mock('../../lib/kit/drain/displaced.ts', async (original) => ({
  ...(await original()),
  awaitDisplaced: async (_run, others) => others.map(({ name }) => `${name} is short`),
}));
const uncordon = vi.hoisted(() => vi.fn());
vi.mock('../../lib/kubernetes/client/cordons.ts', async (original) => ({ ...(await original()), uncordon }));

/** The undo after a drain of node-1, with these workloads still short. */
async function undone(
  scenario,
  short,
  marksOf = (node, others) => ({ 'drain-site': { node }, 'others-before-drain': others }),
) {
  uncordon.mockClear();
  const cluster = {
    get: async () => node('node-1'),
    list: async (_, { namespace }) => ({ items: [{ metadata: { name: 'web', namespace, uid: 'budget' } }] }),
    delete: vi.fn(),
  };
  const run = runWith(
    marksOf(
      { name: 'node-1' },
      short.map((name) => ({ name })),
    ),
    { cluster },
  );
  const leftovers = await undoOf(scenario, {})
    .act(run)
    .then(
      () => [],
      ({ message }) => [message],
    );
  const steps = { [undoOf(scenario, {}).name]: { finished: leftovers.length === 0 } };
  const deleted = cluster.delete.mock.calls.map(([{ kind }, { namespace, name }]) => `${kind} ${namespace}/${name}`);
  return {
    leftovers,
    deleted,
    bars: isUnrecovered(scenario, {
      settings: { params: {} },
      touched: true,
      steps,
      marks: Object.fromEntries(run.marks),
    }),
    reopened: uncordon.mock.calls.length > 0,
    notes: run.note.mock.calls.flat(),
  };
}

describe('the undo of a scenario that drains', () => {
  const undoing = (body) =>
    mine(`needs: { allow: ['drain'] }, undo: () => s.restore('Tidy', async (run) => { ${body} }),`);

  test('takes the budgets out of a namespace that is kept', async () => {
    expect(await undone(await undoing("throw new Error('boom')"), ['shop'])).toMatchObject({
      leftovers: ['the cluster has not recovered: shop is short'],
      deleted: ['PodDisruptionBudget ours/web'],
      notes: ["the scenario's own undo failed: boom"],
      bars: true,
    });
  });

  test.for(["new s.Trouble('boom')", "new Error('boom')", "'boom'"])(
    'bars nothing if only its own part throws %s',
    async (thrown) => {
      expect(await undone(await undoing(`throw ${thrown}`), [])).toMatchObject({
        leftovers: ["the scenario's own undo failed: boom"],
        ...{ reopened: true, bars: false },
      });
    },
  );

  test('finds the node and the workloads in a checkpoint of format 1', async () => {
    const marksOf = (node, others) => ({ 'node-to-drain': { node, others, deed: 'user:drain' } });
    expect(await undone(await undoing(''), ['shop'], marksOf)).toMatchObject({
      leftovers: ['the cluster has not recovered: shop is short'],
      reopened: true,
    });
  });

  test('hands off in its own part as any step does', async () => {
    const scenario = await undoing('await run.hold({ within: 1 })');
    const run = runWith({}, { hold: () => Promise.reject(new HandOff()) });
    await expect(undoOf(scenario, {}).act(run)).rejects.toEqual(new HandOff());
  });
});

test.for([
  'precondition: async () => {}',
  "undo: { name: 'Undo', role: 'restore', act: async () => {} }",
  'permissions: []',
])('a copy of a step with %s, which would not be confined, is refused', async (more) => {
  await expect(mine(`steps: () => [{ ...s.arrange('Set up', async () => {}), ${more} }],`)).rejects.toThrow(
    'steps[0] is not a step',
  );
});

test('a run from before its scenario gained a parameter can still be cleaned up', async () => {
  const scenario = await mine(`needs: { allow: ['restart'] }, params: { hold: s.duration('1s', 'New.') },
    steps: ({ hold }) => s.restartSteps({ labels: {}, count: 1 }, { within: 1000, hold }),`);
  expect(isUnrecovered(scenario, { settings: { params: {} }, touched: true, steps: {}, marks: {} })).toBe(false);
});

describe('a file that throws only in a function', () => {
  async function inFunction(more) {
    vi.stubEnv('ONLY_HERE', 'yes');
    onTestFinished(vi.unstubAllEnvs);
    const source = `if (!process.env.ONLY_HERE) throw new Error('ONLY_HERE is not set');\n${sourceWith(more)}`;
    const { scenario, compiled } = await loadMine({ 'mine.ts': source });
    const packaged = JSON.parse(JSON.stringify(compiled[0]));
    await expect(
      checkPreconditions((await evaluateOrStandIn(packaged))[0], { providers: { hook() {} } }, { timeout: 1, hold: 1 }),
    ).resolves.toBeUndefined();
    vi.stubEnv('ONLY_HERE', '');
    return { scenario, standIn: (await evaluateOrStandIn(packaged))[0] };
  }

  test.for([
    '',
    'params: s.UPGRADE_PARAMS, steps: (params) => s.upgradeSteps(params),',
    "needs: { allow: ['drain'] }, undo: () => s.restore('Tidy', async () => {}),",
  ])('keeps its state machine, and is stopped with the cause before it creates anything (%#)', async (more) => {
    const { scenario, standIn } = await inFunction(more);
    expect([scenarioMachine(standIn), categoryOf(standIn)]).toEqual([scenarioMachine(scenario), categoryOf(scenario)]);
    await expect(checkPreconditions(standIn, {}, {})).rejects.toMatchObject({
      name: 'Trouble',
      message: expect.stringMatching(/^its file could not be loaded: .*mine.ts: ONLY_HERE is not set$/),
    });
    expect(judge(standIn, []).verdict).toBe('inconclusive');
  });

  test('still has its drain undone', async () => {
    const { standIn } = await inFunction("needs: { allow: ['drain'] },");
    expect(await undone(standIn, [])).toMatchObject({ leftovers: [], reopened: true });
  });
});
