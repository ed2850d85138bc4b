import pc from 'picocolors';
import { expect, test } from 'vitest';
import { systemClock } from '../../lib/base/clock.ts';
import { doctorCommand } from '../../lib/cli/commands/doctor.ts';
import { checkRuns, judgeNodes } from '../../lib/doctor/cluster.ts';
import { describeDiagnosis } from '../../lib/doctor/output.ts';
import { judgeProbe } from '../../lib/doctor/probe.ts';
import { diagnose } from '../../lib/doctor/tasks.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import { output } from '../support/confined.ts';
import { memoryStore } from '../support/memory-store.ts';
import { deployed } from '../support/scripted.ts';

const withStore = (store, origin = 'terminal') =>
  diagnose(deployed(builtInScenarios, { clusters: [{ name: 'down' }] }, { store, origin }), {});

test('a cluster that cannot be reached is a problem with a remedy, and nothing about it is called fine', async () => {
  const { healthy, clusters, store } = await withStore(memoryStore());
  const [connection, ...rest] = clusters[0].findings;
  expect(connection).toMatchObject({ check: 'connection', status: 'problem', remedy: expect.any(String) });
  expect(new Set(rest.map(({ status }) => status))).toEqual(new Set(['unchecked']));
  expect([healthy, store.status]).toEqual([false, 'ok']);
});

test.for([
  ['refuses writes', { put: () => Promise.reject(new Error('read-only')) }, 'read-only'],
  ['loses writes', { put: async () => undefined }, 'does not show what was just written'],
  ['cannot list', { list: async () => [] }, 'does not show what was just written'],
  ['ignores create-only', { create: async () => true }, 'lets a create-only write replace an object'],
  ['ignores versions', { swap: async () => true }, 'based on an old version'],
])('a store that %s is a problem, and is left empty', async ([, fault, message]) => {
  const real = memoryStore();
  const { store } = await withStore({ ...real, ...fault });
  expect(store).toMatchObject({
    status: 'problem',
    message: expect.stringContaining(message),
    remedy: expect.any(String),
  });
  expect(await real.list('')).toEqual([]);
});

test.for([
  ['readable', {}, 'ok', 'not paused'],
  ['unreadable', { get: () => Promise.reject(new Error('denied')) }, 'unchecked', 'whether runs are paused: denied'],
])('what is said of a pause when the store is %s', async ([, fault, status, message]) => {
  const empty = { get: async () => undefined, list: async () => ({ items: [] }), pages: () => [] };
  const outcome = await checkRuns({ store: { ...memoryStore(), ...fault }, clock: systemClock }, empty);
  expect(outcome).toEqual({ status, message: expect.stringContaining(message) });
});

test('in the stack, which may not delete, any number of checks share one object', async () => {
  const store = { ...memoryStore(), delete: () => Promise.reject(new Error('denied')) };
  const diagnoses = await Promise.all([withStore(store, 'aws'), withStore(store, 'aws')]);
  expect(diagnoses.map((each) => each.store.status)).toEqual(['ok', 'ok']);
  expect(await store.list('')).toEqual(['doctor.json']);
});

const probe = (state, { sidecar = false, ...status } = {}) => ({
  metadata: {},
  spec: { nodeName: 'node-1', containers: [{ name: 'main' }, ...(sidecar ? [{ name: 'proxy' }] : [])] },
  status: { containerStatuses: [{ name: 'main', state }], ...status },
});

test.for([
  [probe({ waiting: { reason: 'ContainerCreating' } }), undefined],
  [probe({ running: {} }), undefined],
  [probe({ terminated: { exitCode: 0 } }), 'ok'],
  [probe({ terminated: { exitCode: 0 } }, { sidecar: true }), 'warning'],
  [probe({ terminated: { exitCode: 128, reason: 'StartError' } }), 'problem'],
  [probe({ waiting: { reason: 'InvalidImageName' } }), 'problem'],
  [probe({ waiting: { reason: 'CreateContainerConfigError' } }), 'problem'],
  [probe(undefined, { phase: 'Failed', reason: 'OutOfcpu' }), 'problem'],
])('the image is fine only once its shell has run to the end (%#)', ([pod, status]) => {
  expect(judgeProbe(pod, 'busybox')?.status).toBe(status);
});

test('nodes that take no pod are named with their reason', () => {
  const none = { usable: [], leftOut: ['node-1 (cordoned)'] };
  expect(judgeNodes(none)).toMatchObject({ status: 'problem', message: expect.stringContaining('node-1 (cordoned)') });
  expect(judgeNodes({ usable: ['node-2'], leftOut: [] }, { ...none, selector: 'pool=a' }).status).toBe('warning');
});

test("a cluster's words cannot move the cursor or forge a line", () => {
  const finding = { check: 'admission', status: 'problem', message: 'no\u001b[2J\n  ok  all', remedy: 'Mend it.' };
  const store = { check: 'store', status: 'ok', message: 'fine' };
  const diagnosis = { healthy: false, clusters: [{ name: 'staging', findings: [finding] }], store };
  expect(describeDiagnosis(diagnosis, pc.createColors(false)).split('\n')).toEqual([
    'staging',
    '  PROBLEM   admission    no   ok  all',
    '                         Mend it.',
    '',
    '  ok        store        fine',
    '',
    'Not ready to run: 1 problem, 0 warnings.',
  ]);
});

test.for([
  [['--remote', '--allow', 'drain'], '--allow cannot be used with --remote'],
  [['--stack', 'nightly'], '--stack needs --remote'],
  [['--remote', 'eviction-budgt'], 'Did you mean "eviction-budget"?'],
])('%j is refused before anything is asked', async ([args, message]) => {
  await expect(output(doctorCommand(builtInScenarios), ...args)).rejects.toThrow(message);
});
