import { describe, expect, it, vi } from 'vitest';
import { readCheckpoint } from '../../lib/engine/trial/checkpoint.ts';
import { runLocally } from '../../lib/workflow/run-locally.ts';
import { deployed, scripted } from '../support/scripted.ts';

const catalogue = [
  scripted('gentle'),
  scripted('removal', { needs: { allow: ['remove-node'] } }),
  scripted('onlooker', { kind: 'observer' }),
];
const staging = { name: 'staging', allow: ['remove-node'], nodes: 'pool=canary' };
const fleet = (more = {}) => deployed(catalogue, { clusters: [staging, { name: 'prod' }], ...more });
const ran = ({ result }) => result.results.map(({ scenario, cluster }) => `${scenario} on ${cluster}`);

const HARMLESS = ['gentle on staging', 'gentle on prod'];
const ALL = ['gentle on staging', 'removal on staging', 'gentle on prod'];
const SUNDAY = { scheduledTime: '2026-03-08T04:00:00Z' };
const MONDAY = { scheduledTime: '2026-03-09T04:00:00Z' };

describe('the schedule', () => {
  it('runs all that each cluster allows, except observers', async () => {
    expect(ran(await runLocally(fleet(), SUNDAY))).toEqual(ALL);
  });

  it('delivered twice runs once, at the same time or later', async () => {
    const dependencies = fleet();
    const tasks = [];
    const around = (event, invoke) => tasks.push(event.task) && invoke();
    const deliver = (input) => runLocally(dependencies, input, { around }).then(ran, ({ message }) => message);
    const tonight = { scheduledTime: new Date().toISOString() };
    const outcomes = [...(await Promise.all([deliver(tonight), deliver(tonight)])), await deliver(tonight)];
    // To this caller, an execution that succeeds at once is a run with no result.
    expect(outcomes.sort()).toEqual([ALL, 'the run left no result', 'the run left no result']);
    expect(tasks.filter((task) => task === 'plan-trial')).toHaveLength(ALL.length);
    expect(await deliver(MONDAY)).toEqual(ALL);
  });

  it("refuses a past night's input given again, and a night that is still to come", async () => {
    const dependencies = fleet();
    await runLocally(dependencies, SUNDAY);
    await expect(runLocally(dependencies, SUNDAY)).rejects.toThrow('To start another, leave out scheduledTime');
    const tomorrow = { scheduledTime: new Date(Date.now() + 86_400_000).toISOString() };
    await expect(runLocally(dependencies, tomorrow)).rejects.toThrow('is in the future');
  });
});

describe('a cadence', () => {
  const cadence = { removal: 'Sunday' };

  it("leaves a scenario out on other days, by the schedule's time zone", async () => {
    const inBerlin = (scheduledTime) => runLocally(fleet({ cadence, timezone: 'Europe/Berlin' }), { scheduledTime });
    expect(ran(await inBerlin('2026-03-07T23:30:00Z'))).toEqual(ALL);
    expect(ran(await inBerlin('2026-03-08T23:30:00Z'))).toEqual(HARMLESS);
  });

  it("of a cluster's own comes first", async () => {
    const dependencies = fleet({ cadence, clusters: [{ ...staging, cadence: { removal: ['mon'] } }] });
    expect(ran(await runLocally(dependencies, SUNDAY))).toEqual(['gentle on staging']);
    expect(ran(await runLocally(dependencies, MONDAY))).toContain('removal on staging');
  });

  it('binds neither the console nor a terminal', async () => {
    const never = { cadence: { removal: 'sun', gentle: 'sun' } };
    expect(ran(await runLocally(fleet(never), { ...MONDAY, cluster: 'staging', scenarios: ['removal'] }))).toHaveLength(
      1,
    );
    expect(ran(await runLocally({ ...fleet(never), origin: 'terminal' }, {}))).toEqual(ALL);
  });

  it('makes a night with nothing due quiet and green, and no missing run', async ({ onTestFinished }) => {
    vi.stubEnv('SEATRIAL_STACK', 'seatrial');
    const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
    onTestFinished(() => {
      vi.unstubAllEnvs();
      write.mockRestore();
    });
    const dependencies = fleet({ cadence, clusters: [{ ...staging, scenarios: ['removal'] }] });
    expect(await runLocally(dependencies, MONDAY)).toMatchObject({ standing: 'fine', result: { results: [] } });
    expect(await dependencies.store.list('history/')).toEqual([]);
    const metrics = write.mock.calls.map(([line]) => JSON.parse(line));
    expect(metrics).toContainEqual(
      expect.objectContaining({ cluster: 'staging', RunsFinished: 1, RunsInconclusive: 0 }),
    );
  });

  it('does not make it green that nothing is configured to run', async () => {
    const dependencies = fleet({ cadence, clusters: [{ name: 'prod', scenarios: [] }] });
    expect(await runLocally(dependencies, MONDAY)).toMatchObject({ standing: 'inconclusive', cause: 'nothing ran' });
  });
});

describe('in the console', () => {
  it.each([
    [{}, HARMLESS],
    [{ Comment: 'Insert your JSON here' }, HARMLESS],
    [{ cluster: 'staging' }, ['gentle on staging']],
    [{ scenarios: ['gentle', 'gentle'] }, HARMLESS],
    [{ cluster: 'staging', scenarios: ['removal'] }, ['removal on staging']],
  ])('%j runs %j', async (input, expected) => {
    expect(ran(await runLocally(fleet(), input))).toEqual(expected);
  });

  it("a scenario's own machine takes a cluster, and ends with history", async () => {
    const dependencies = fleet();
    expect(ran(await runLocally(dependencies, { cluster: 'staging' }, { machine: 'removal' }))).toEqual([
      'removal on staging',
    ]);
    expect(await dependencies.store.list('history/')).toEqual(['history/staging/removal.json']);
    await expect(runLocally(dependencies, {}, { machine: 'removal' })).rejects.toThrow('Choices: staging, prod');
  });

  it('input sets parameters', async () => {
    const dependencies = fleet();
    const { result } = await runLocally(dependencies, { cluster: 'prod', params: { gentle: { hold: '1m30s' } } });
    expect((await readCheckpoint(dependencies.store, result.results[0])).settings.params.hold).toBe(90_000);
  });

  it("a scenario's own machine refuses another's parameters", async () => {
    const input = { cluster: 'staging', params: { gentle: { hold: '1s' } } };
    await expect(runLocally(fleet(), input, { machine: 'removal' })).rejects.toThrow('a parameter is set for gentle');
  });

  it.each([undefined, true])('asScheduled: %s reaches the scenario', async (asScheduled) => {
    const dependencies = fleet();
    const { result } = await runLocally(dependencies, { cluster: 'prod', asScheduled });
    expect((await readCheckpoint(dependencies.store, result.results[0])).settings.isScheduled).toBe(!!asScheduled);
  });

  it('naming a scenario does not allow it', async () => {
    const connect = vi.fn();
    const run = await runLocally({ ...fleet(), connect }, { cluster: 'prod', scenarios: ['removal'] });
    expect(run).toMatchObject({
      standing: 'inconclusive',
      cause: expect.stringContaining('skipped: it needs --allow'),
    });
    expect(connect).not.toHaveBeenCalled();
  });

  it.each([
    [{ scenarios: ['removal'] }, 'add "cluster", one of: staging, prod'],
    [{ ...SUNDAY, scenarios: ['removal'] }, 'add "cluster", one of: staging, prod'],
    [{ cluster: 'stagin' }, 'Did you mean "staging"? Choices: staging, prod'],
    [{ scenarios: ['gentl'] }, 'Did you mean "gentle"? Choices: gentle, removal, onlooker'],
    [{ scenario: 'gentle' }, 'Did you mean "scenarios"? Choices: cluster, scenarios, params'],
    [{ scenarios: 'gentle' }, 'scenarios: must be a list, as in [a, b]'],
    [{ scenarios: [] }, 'must name at least one scenario'],
    [{ params: { gentle: { hodl: '1s' } } }, 'Choices: hold, server'],
    [{ params: { gentle: { hold: 5 } } }, 'must be a duration with its unit'],
    [{ params: { gentle: { server: 'elsewhere' } } }, 'gentle.server can be set only in the configuration'],
    [{ params: { removal: { hold: '1s' } } }, 'set for removal, which is not among the chosen scenarios (gentle)'],
    [[], 'must be a mapping'],
    ...['allow', 'nodes', 'image', 'kubeconfig', 'eks', 'hooks'].map((key) => [{ [key]: 'x' }, `unknown key "${key}"`]),
  ])('%j fails at once: %s', async (input, message) => {
    const dependencies = fleet();
    const around = vi.fn((_, invoke) => invoke());
    const refusal = { name: 'UsageError', message: expect.stringContaining(message) };
    await expect(runLocally(dependencies, input, { around })).rejects.toMatchObject(refusal);
    expect([around.mock.calls.length, await dependencies.store.list('')]).toEqual([1, []]);
  });

  it.each(['allow', 'image', 'scenarios'])("a scenario's own machine refuses %s too", async (key) => {
    const input = { cluster: 'prod', [key]: 'x' };
    await expect(runLocally(fleet(), input, { machine: 'removal' })).rejects.toThrow(`unknown key "${key}"`);
  });
});
