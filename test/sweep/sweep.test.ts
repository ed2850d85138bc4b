import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { systemClock } from '../../lib/base/clock.ts';
import { MINUTE } from '../../lib/base/duration.ts';
import { Trouble } from '../../lib/base/errors.ts';
import { createCheckpoint, readCheckpoint, writeCheckpoint } from '../../lib/engine/trial/checkpoint.ts';
import { restore } from '../../lib/engine/trial/step.ts';
import { namespaceOf } from '../../lib/engine/trial/trial.ts';
import { claimPlan } from '../../lib/run/plan/run-plan.ts';
import { sweepTasks } from '../../lib/sweep/tasks.ts';
import { timeOf } from '../support/nights.ts';
import { deployed, scripted } from '../support/scripted.ts';

// Sweeps of a real cluster are in sweep.lab.test.ts.
const { publish, findTraces } = vi.hoisted(() => ({ publish: vi.fn(), findTraces: vi.fn() }));
vi.mock('../../lib/results/alerts/channels/sns.ts', () => ({ publish }));
vi.mock('../../lib/engine/clean-up/traces.ts', () => ({ findTraces }));

const EXECUTION = 'arn:aws:states:eu-west-1:111122223333:execution:nightly-removal:one';

beforeEach(() => {
  publish.mockReset();
  vi.stubEnv('SEATRIAL_TOPIC_ARN', 'the topic');
});
afterEach(() => vi.unstubAllEnvs());

const sent = () => publish.mock.calls.map(([, { title }]) => title);

function deployment(undo = async () => {}) {
  const clock = { time: timeOf(0), now: () => clock.time, sleep: systemClock.sleep };
  const cluster = { get: async () => undefined, patch: async () => ({}), serverNow: clock.now };
  const removal = scripted('removal', { needs: { allow: ['remove-node'] }, undo: () => restore('See it back', undo) });
  const aws = deployed([removal], { clusters: [{ name: 'staging' }] }, { clock, connect: async () => cluster });
  const { store } = aws;
  return {
    cluster,
    sweepAfter(minutes: number) {
      clock.time += minutes * MINUTE;
      return sweepTasks({ task: 'sweep' }, aws);
    },
    async dieInMidRun() {
      const execution = { id: 'the fleet', machine: 'fleet', startTime: new Date(clock.time).toISOString() };
      const clusters = [{ name: 'staging', scenarios: ['removal'] }];
      const { runId } = await claimPlan(store, execution, { origin: 'aws', clusters, params: {}, named: false });
      const trial = { runId, cluster: 'staging', scenario: 'removal', attempt: 1 };
      const settings = { image: 'busybox', allow: ['remove-node'], params: {}, companions: [] };
      await createCheckpoint(store, trial, { settings, executionId: EXECUTION, now: clock.time });
      await writeCheckpoint(store, trial, { ...(await readCheckpoint(store, trial)), touched: true });
      findTraces.mockResolvedValue([{ namespace: namespaceOf(trial), trial, alive: false, cordons: [], hooks: [] }]);
      return runId;
    },
  };
}

test.for([
  ['says why', new Trouble('the machine is not back')],
  ['breaks', new TypeError('a fault')],
])('a dead run is concluded and told of, though every sweep runs its undo, which %s', async ([, error]) => {
  const { dieInMidRun, sweepAfter } = deployment(() => Promise.reject(error));
  const runId = await dieInMidRun();
  expect((await sweepAfter(15)).concluded).toEqual([]);
  expect((await sweepAfter(30)).concluded).toEqual([runId]);
  await sweepAfter(30);
  expect(sent()).toEqual(['CLEAN-UP INCOMPLETE removal on staging', 'INCONCLUSIVE removal on staging']);
});

test('the alert about a run that a sweep ended links to its execution', async () => {
  const { dieInMidRun, sweepAfter } = deployment();
  await dieInMidRun();
  await sweepAfter(30);
  expect(publish.mock.lastCall[1].items[0].links).toContainEqual({
    text: 'execution',
    href: expect.stringContaining(EXECUTION),
  });
});

test('a stuck namespace is not called cleaned up while the last try to delete it makes it look alive', async () => {
  const { cluster, sweepAfter } = deployment();
  const trace = { namespace: 'seatrial-stuck', cordons: [], hooks: [] };
  cluster.get = () => Promise.reject(new Trouble('no answer'));
  findTraces.mockResolvedValue([{ ...trace, alive: false }]);
  await sweepAfter(30);
  findTraces.mockResolvedValue([{ ...trace, alive: true }]);
  await sweepAfter(5);
  expect(sent()).toEqual(['CLEAN-UP INCOMPLETE sweep on staging']);
  findTraces.mockResolvedValue([]);
  await sweepAfter(25);
  expect(sent()).toEqual(['CLEAN-UP INCOMPLETE sweep on staging', 'CLEANED UP sweep on staging']);
});
