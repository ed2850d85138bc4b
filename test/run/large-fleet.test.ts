import { describe, expect, test, vi } from 'vitest';
import { MINUTE } from '../../lib/base/duration.ts';
import { Trouble } from '../../lib/base/errors.ts';
import { createCheckpoint, readCheckpoint, writeCheckpoint } from '../../lib/engine/trial/checkpoint.ts';
import { namespaceOf, resultKey } from '../../lib/engine/trial/trial.ts';
import { concludeTasks } from '../../lib/run/conclude/tasks.ts';
import { openConnections } from '../../lib/run/execute/connections.ts';
import { claimPlan } from '../../lib/run/plan/run-plan.ts';
import { writeDocument } from '../../lib/store/documents.ts';
import { concludeDeadRuns } from '../../lib/sweep/runs.ts';
import { sweep } from '../../lib/sweep/tasks.ts';
import { controlTasks } from '../../lib/workflow/control-tasks.ts';
import { passed, timeOf } from '../support/nights.ts';
import { deployed, scripted } from '../support/scripted.ts';

vi.mock('../../lib/aws/secret-kubeconfig.ts', () => ({ secretKubeconfig: async (secret) => ({ clusters: [secret] }) }));
vi.mock('../../lib/kubernetes/client/client.ts', () => ({
  connectCluster: (kubeConfig) => ({ kubeConfig, close: vi.fn() }),
}));

function fleetOf(size: number) {
  const clusters = Array.from({ length: size }, (_, at) => ({ name: `c${at}`, kubeconfig: { secret: `s${at}` } }));
  const clock = { time: timeOf(0), now: () => clock.time, sleep: async () => {} };
  const aws = deployed([scripted('evictions')], { clusters }, { clock });
  const { store } = aws;
  const [get, list] = [vi.spyOn(store, 'get'), vi.spyOn(store, 'list')];
  const keysOf = (spy, pattern) => spy.mock.calls.map(([key]) => key).filter((key) => pattern.test(key));

  async function plan(night: number, on = clusters) {
    const execution = { id: `${night}`, machine: 'fleet', startTime: new Date(timeOf(night)).toISOString() };
    const planned = on.map(({ name }) => ({ name, scenarios: ['evictions'] }));
    const { runId } = await claimPlan(store, execution, { origin: 'aws', clusters: planned, params: {}, named: false });
    return { runId, trials: on.map(({ name }) => ({ runId, cluster: name, scenario: 'evictions', attempt: 1 })) };
  }
  const pass = (id, night = 0) => writeDocument(store, resultKey(id), passed(night, id));
  return {
    ...{ aws, store, clock, clusters, plan, pass },
    reads: (pattern) => keysOf(get, pattern),
    listings: (pattern) => keysOf(list, pattern),
    async begin(id) {
      const settings = { image: 'busybox', allow: [], params: {}, companions: [] };
      await createCheckpoint(store, id, { settings, executionId: 'its own', now: clock.now() });
      await writeCheckpoint(store, id, { ...(await readCheckpoint(store, id)), touched: true });
      get.mockClear();
    },
    async night(night: number, on = clusters) {
      const { runId, trials } = await plan(night, on);
      for (const id of trials) await pass(id, night);
      return concludeTasks({ task: 'conclude', runId }, aws);
    },
  };
}

describe('concluding', () => {
  test('reads each result once', async () => {
    const fleet = fleetOf(5);
    await fleet.night(0);
    expect(fleet.reads(/\/1\/result.json$/)).toHaveLength(5);
  });

  test('waits for the sweep after a stopped execution, and reads only that result again', async () => {
    const { aws, clock, plan, pass, begin, reads } = fleetOf(5);
    const { runId, trials } = await plan(0);
    const [stopped, ...others] = trials;
    for (const id of others) await pass(id);
    await begin(stopped);
    let looks = 0;
    clock.sleep = async () => void (++looks === 3 && (await pass(stopped)));
    expect(await concludeTasks({ task: 'conclude', runId }, aws)).toMatchObject({ verdict: 'passed' });
    expect([looks, reads(/\/1\/result.json$/).length]).toEqual([3, 5 + 3]);
  });

  test('lists the histories only once, and still reports on the clusters that a run left out', async () => {
    const { night, clusters, store, listings } = fleetOf(3);
    await night(0, clusters.slice(0, 2));
    await night(1, clusters.slice(2));
    expect(listings(/^history/)).toHaveLength(1);
    expect((await store.get('fleet.html')).body).toContain('Fleet of 3 clusters');
  });

  test('makes a damaged index of the histories anew', async () => {
    const { night, clusters, store, listings } = fleetOf(3);
    await night(0);
    await store.put('history-index.json', '{');
    for (const later of [1, 2]) expect((await night(later, clusters.slice(2))).unreported).toEqual([]);
    expect(listings(/^history/)).toHaveLength(2);
    expect((await store.get('fleet.html')).body).toContain('Fleet of 3 clusters');
  });
});

test("a warm function reads a run's plan once for all its clusters", async () => {
  const { aws, plan, reads } = fleetOf(5);
  for (const night of [0, 1]) {
    for (const { runId, cluster } of (await plan(night)).trials) {
      const { trials } = await controlTasks({ task: 'plan-wave', runId, cluster, wave: 0, machines: {} }, aws);
      expect(trials).toMatchObject([{ trial: { runId, cluster } }]);
    }
  }
  expect(reads(/plan.json$/)).toHaveLength(2);
});

describe('a sweep', () => {
  test('sees in few reads that a run is alive, and still concludes it once it has gone quiet', async () => {
    const { aws, clock, plan, begin, reads } = fleetOf(200);
    const { runId, trials } = await plan(0);
    clock.time += 120 * MINUTE;
    await begin(trials[150]);
    const sweeps = [{ cluster: 'c150', runs: [{ namespace: namespaceOf(trials[150]), state: 'alive' }] }];
    expect(await concludeDeadRuns(aws, sweeps, {})).toEqual([]);
    expect(reads(/checkpoint.json$/).length).toBeLessThan(64);
    expect(await concludeDeadRuns(aws, [], {})).toEqual([]);
    clock.time += 21 * MINUTE;
    expect(await concludeDeadRuns(aws, [], {})).toEqual([runId]);
  });

  test("among silent clusters ends in a function's time, and later ones reach those that it did not", async () => {
    const { aws, clock, clusters } = fleetOf(200);
    const tried = new Set();
    aws.connect = async ({ name }) => {
      tried.add(name);
      clock.time += 4000;
      throw new Trouble('no answer');
    };
    const first = await sweep(aws, {});
    expect(clock.time - timeOf(0)).toBeLessThan(6 * MINUTE);
    expect(first.clusters.map(({ cluster }) => cluster)).toEqual(clusters.map(({ name }) => name));
    expect(first.clusters.filter(({ error }) => error.includes('ran out of time'))).toHaveLength(200 - tried.size);
    for (let later = 0; later < 20; later++) await sweep(aws, {});
    expect(tried.size).toBe(200);
  });
});

test('a warm function keeps sockets to only the clusters that it met last', async () => {
  const { aws, clock } = fleetOf(100);
  const { connect } = openConnections(clock, { origin: 'aws' });
  const connections = [];
  for (const cluster of aws.config.clusters) connections.push(await connect(cluster));
  const closings = () => connections.map(({ close }) => close.mock.calls.length);
  expect(closings()).toEqual([...Array(68).fill(1), ...Array(32).fill(0)]);
  for (const cluster of aws.config.clusters) await connect(cluster);
  expect(closings()).toEqual([...Array(68).fill(2), ...Array(32).fill(1)]);
});
