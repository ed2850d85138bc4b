import { describe, expect, test } from 'vitest';
import { parseDuration } from '../../../lib/base/duration.ts';
import { Trouble } from '../../../lib/base/errors.ts';
import { configSchema } from '../../../lib/config/config.ts';
import { resolveParams } from '../../../lib/engine/trial/params.ts';
import { NODE_KIND_LABEL } from '../../../lib/lab/protocol.ts';
import { hostStateIn, missingKernelSupport, SHARED_KERNEL } from '../../../lib/scenarios/nfs-cleanup/host.ts';
import { restoreServer } from '../../../lib/scenarios/nfs-cleanup/outage.ts';
import { HOST_STATE, NFS_PODS, SERVER_STATE } from '../../../lib/scenarios/nfs-cleanup/record.ts';
import { nfsCleanupActive, nfsCleanupSleeping } from '../../../lib/scenarios/nfs-cleanup/scenario.ts';
import { serverStateIn } from '../../../lib/scenarios/nfs-cleanup/server.ts';
import { scenarioMachine } from '../../../lib/workflow/scenario-machine.ts';
import { added, deleted, judge, mark, modified, pod, reading, synced, target } from '../../support/timelines.ts';

const pods = { node: 'node-1', inspector: target('inspector'), server: target('server'), client: target('client') };
const [DOWN, UP] = [
  { threads: 0, resumed: false },
  { threads: 1, resumed: true },
];
const [MOUNTED, CLEAN] = [true, false].map((isThere) => ({ directory: isThere, mount: isThere }));
const SILENT = { error: 'no answer in 30 s', remedy: 'Check.' };
const server = (time, value) => reading(time, SERVER_STATE, 'uid-server', value);
const host = (time, value) => reading(time, HOST_STATE, 'uid-client', value);
const pending = (name) => pod(name, { ready: false, phase: 'Pending' });

/** A healthy run. With `respond` and `deadline` of 100 ms, the server is restarted at 1000. */
const HEALTHY = {
  setUp: [
    synced(0),
    added(1, pending('inspector')),
    modified(5, pod('inspector')),
    added(6, pod('server')),
    added(7, pod('client')),
    mark(8, 'nfs-rig', pods),
  ],
  seenMounted: [host(10, MOUNTED)],
  stopped: [mark(20, 'stop-nfs-server'), server(25, DOWN)],
  clientDeleted: [mark(30, 'delete-nfs-client'), modified(31, pod('client', { terminating: true }))],
  watched: [host(40, MOUNTED), mark(50, 'watch-lingering')],
  downAfterWatch: [server(55, DOWN)],
  created: [
    added(60, pending('unrelated')),
    mark(60, 'unrelated-pod', target('unrelated')),
    mark(60, 'create-unrelated-pod'),
  ],
  started: [modified(80, pod('unrelated'))],
  downAfterStart: [server(200, DOWN)],
  unrelatedDeleted: [mark(300, 'delete-unrelated-pod')],
  unrelatedGone: [deleted(320, pod('unrelated'))],
  downAtLast: [server(990, DOWN)],
  restarted: [mark(1000, 'restart-nfs-server')],
  cleaned: [host(1010, MOUNTED), host(1030, CLEAN)],
  clientGone: [deleted(1040, pod('client'))],
  serving: [server(1200, UP)],
  closed: [synced(2000)],
};

function judged(changes = {}, more = {}) {
  const entries = Object.values({ ...HEALTHY, ...changes }).flat();
  const inOrder = entries.sort((a, b) => a.at - b.at);
  return judge(nfsCleanupActive, inOrder, { params: { respond: 100, deadline: 100 }, ...more });
}

const notHeld = ({ invariants }) =>
  Object.fromEntries(invariants.filter(({ verdict }) => verdict !== 'held').map(({ id, verdict }) => [id, verdict]));
const all = (verdict, ...ids) => Object.fromEntries(ids.map((id) => [id, verdict]));
const UNRELATED = ['unrelated-pod-starts', 'unrelated-pod-stops'];
const ON_HOST = ['mount-removed', 'pod-directory-removed'];
const CLEAN_UP = [...ON_HOST, 'client-leaves-api'];
const leaving = (trace) => [1010, 1100].map((time) => host(time, { ...CLEAN, [trace]: true }));
const LINGERS = { cleaned: [host(1100, MOUNTED)], clientGone: [] };

describe('a healthy node', () => {
  test('passes, with what lingered in the outage as evidence', () => {
    const outcome = judged();
    expect(outcome.verdict).toBe('passed');
    expect(outcome.invariants.map(({ id }) => id)).toEqual([...UNRELATED, ...CLEAN_UP]);
    expect(outcome.of('mount-removed').evidence).toEqual([
      'with the server stopped, the NFS mount was still there 10 ms after the delete request',
    ]);
  });

  test('passes too when its kubelet cleans up without the server', () => {
    const outcome = judged({
      watched: [host(40, CLEAN), mark(50, 'watch-lingering')],
      cleaned: [host(1010, CLEAN)],
      clientGone: [deleted(45, pod('client'))],
    });
    expect(outcome.verdict).toBe('passed');
    expect(outcome.of('pod-directory-removed').evidence.join()).toContain('the directory was gone 10 ms after');
  });
});

describe('a violation', () => {
  test.for([
    ['everything lingers', LINGERS, CLEAN_UP],
    ['the directory lingers', { cleaned: leaving('directory') }, ['pod-directory-removed']],
    ['the mount lingers', { cleaned: leaving('mount') }, ['mount-removed']],
    ['the host is cleaned late', { cleaned: [host(1100, MOUNTED), host(1150, CLEAN)] }, ON_HOST],
    ['the mount goes and comes back', { cleaned: [host(1010, CLEAN), host(1100, MOUNTED)] }, ON_HOST],
    ['the client stays Terminating', { clientGone: [] }, ['client-leaves-api']],
    [
      'the unrelated pod starts late',
      { started: [synced(160), modified(170, pod('unrelated'))] },
      ['unrelated-pod-starts'],
    ],
    ['the unrelated pod stays', { unrelatedGone: [] }, ['unrelated-pod-stops']],
  ])('is found when %s', ([, changes, ids]) => {
    expect(notHeld(judged(changes))).toEqual(all('violated', ...ids));
  });

  test('is found when the unrelated pod starts only once the server is back', () => {
    const outcome = judged({
      started: [synced(160), modified(1050, pod('unrelated'))],
      unrelatedDeleted: [],
      unrelatedGone: [],
    });
    expect(notHeld(outcome)).toEqual({ 'unrelated-pod-starts': 'violated', 'unrelated-pod-stops': 'unknown' });
  });

  test('names the pod, the node and the times', () => {
    expect(judged(LINGERS).reason).toBe(
      "mount-removed: the NFS mount of pod ns/client on node-1 was still there 100 ms after the server's restart; the deadline is 100 ms",
    );
  });
});

describe('no verdict is given', () => {
  const EVERY = [...UNRELATED, ...CLEAN_UP];
  const backFrom = (value) => ({ downAfterStart: [server(200, value)], downAtLast: [server(990, value)] });
  const neverStarts = { started: [], unrelatedDeleted: [], unrelatedGone: [] };
  const slowBefore = HEALTHY.setUp.with(1, added(-200, pending('inspector')));

  test.for([
    ['the server did not stop', { stopped: [server(25, { threads: 8, resumed: false })] }, EVERY, 'not seen stopped'],
    ['the server was not asked', { stopped: [server(25, SILENT)] }, EVERY, 'not seen stopped'],
    ['the mount was never seen', { seenMounted: [host(10, { ...MOUNTED, mount: false })] }, EVERY, 'proves nothing'],
    ['the first inspection failed', { seenMounted: [host(10, SILENT)] }, EVERY, 'proves nothing'],
    ['the client was not deleted', { clientDeleted: [] }, EVERY, 'did not get that far'],
    ['someone else deleted the client', { x: [modified(15, pod('client', { terminating: true }))] }, EVERY, 'someone'],
    ['the timer came before the unrelated pod', backFrom(UP), UNRELATED, 'its timer'],
    ['the timer has fired but no thread runs yet', backFrom({ threads: 0, resumed: true }), UNRELATED, 'its timer'],
    ['the timer came while it stopped', { downAtLast: [server(990, UP)] }, ['unrelated-pod-stops'], 'its timer'],
    ['the timer came in the hold', { ...backFrom(UP), downAfterWatch: [server(55, UP)] }, EVERY, 'its timer'],
    ['the server fell silent', backFrom(SILENT), UNRELATED, 'no answer in 30 s'],
    ['the host fell silent', { cleaned: [host(1010, MOUNTED), host(1100, SILENT)] }, ON_HOST, 'could not be inspected'],
    ['the host was clean only at a late inspection', { cleaned: [host(1150, CLEAN)] }, ON_HOST, 'not seen whether'],
    ['the watch ended early', { clientGone: [], closed: [] }, ['client-leaves-api'], 'not seen whether'],
    ['the watch missed the start', { started: [modified([70, 190], pod('unrelated'))] }, [UNRELATED[0]], 'not seen'],
    [
      'the watch missed the end',
      { unrelatedGone: [deleted([310, 500], pod('unrelated'))] },
      [UNRELATED[1]],
      'not seen',
    ],
    ['the server was not restarted', { restarted: [] }, CLEAN_UP, 'did not get that far'],
    [
      'all lingers, and the server is down',
      { ...LINGERS, serving: [server(1200, { ...UP, threads: 0 })] },
      CLEAN_UP,
      'serving',
    ],
    ['all lingers, and the server is silent', { ...LINGERS, serving: [server(1200, SILENT)] }, CLEAN_UP, 'serving'],
    [
      'all lingers, and the server crashed',
      { ...LINGERS, x: [modified(1050, pod('server', { restarts: 1 }))] },
      CLEAN_UP,
      'serving',
    ],
    ['the unrelated pod cannot start at all', neverStarts, UNRELATED, 'neither did it once the server was back'],
    [
      'the node was slow before',
      { setUp: slowBefore, started: [synced(160), modified(170, pod('unrelated'))] },
      [UNRELATED[0]],
      'before the outage',
    ],
  ])('when %s', ([, changes, ids, words]) => {
    // From a timer that came early, the clean-up's own deadline cannot be told either.
    const outcome = judged(changes, {
      params: { respond: 100, deadline: changes.downAtLast ? 5000 : 100 },
    });
    expect(notHeld(outcome)).toEqual(all('unknown', ...ids));
    expect(outcome.reason).toContain(words);
  });

  test('when the timer may have restarted the server more than a deadline before the host was clean', () => {
    expect(judged(backFrom(UP)).of('mount-removed').verdict).toBe('unknown');
  });

  test('when the node was taken away', () => {
    const outcome = judged(LINGERS, { after: { nodes: { 'node-1': null } } });
    expect(notHeld(outcome)).toEqual(all('unknown', ...CLEAN_UP));
  });

  test('on an empty timeline', () => {
    expect(notHeld(judge(nfsCleanupSleeping, []))).toEqual(all('unknown', ...EVERY));
  });
});

describe("a command's output", () => {
  const mountLine = (plugin) => `9 8 0:1 / /host-pods/uid-client/volumes/kubernetes.io~${plugin}/share rw - x y rw\n`;

  test("tells the client's NFS mount from its other mounts", () => {
    expect(hostStateIn(`uid-client uid-inspector\n${mountLine('nfs')}`, pods)).toEqual(MOUNTED);
    expect(hostStateIn(`uid-client uid-inspector\n${mountLine('secret')}`, pods)).toEqual({ ...MOUNTED, mount: false });
    expect(hostStateIn('uid-client-2 uid-inspector\n', pods)).toEqual(CLEAN);
  });

  test.for(['', '*\n', 'uid-other\n'])("is no clean host when it lacks the inspector's own directory: %j", (output) => {
    expect(() => hostStateIn(output, pods)).toThrow("does not hold the inspector's own pod directory");
  });

  test('is no stopped server unless it is complete', () => {
    expect(serverStateIn('0\nuntouched\n')).toEqual(DOWN);
    expect(serverStateIn('1\nresumed\n')).toEqual(UP);
    for (const output of ['', '0\n', '\nuntouched\n']) expect(() => serverStateIn(output)).toThrow('not understood');
  });

  test('says what a kernel lacks', () => {
    const listing = (...types) => ['proc', ...types].map((type) => `nodev\t${type}\n`).join('');
    expect(missingKernelSupport(listing('nfs', 'nfs4', 'nfsd'))).toBeUndefined();
    expect(missingKernelSupport(listing())).toBe('its kernel has no NFS server or client');
    expect(missingKernelSupport(`refused 255 No such device\n${listing('nfs4')}`)).toBe('its kernel has no NFS server');
    expect(missingKernelSupport(`refused 1 denied\n${listing('nfs4', 'nfsd')}`)).toMatch(/may not use .*: denied$/);
    expect(() => missingKernelSupport('')).toThrow('not understood');
    expect(() => missingKernelSupport(`refused 127 mount: not found\n${listing()}`)).toThrow('no mount command');
  });
});

describe('the definition', () => {
  const resolve = (given) => () => resolveParams('nfs', nfsCleanupActive.params, given);

  test("keeps the timer inside clean-up's default timeout", () => {
    const { cleanupTimeout } = configSchema.parse({ clusters: [{ name: 'a' }] });
    expect(resolve({ outage: '5m' })().outage).toBeLessThan(parseDuration(cleanupTimeout));
    expect(resolve({ outage: '5m1s' })).toThrow('at most 5m');
  });

  test.for([{ kubeletDir: 'var/lib' }, { kubeletDir: '/a/../b' }, { serverImage: '' }, { serverImage: 'a b' }])(
    'refuses %j',
    (given) => expect(resolve(given)).toThrow(`nfs.${Object.keys(given)[0]} must be`),
  );

  test('yields a state machine for each client', () => {
    const [sleeping, active] = [nfsCleanupSleeping, nfsCleanupActive].map((each) => scenarioMachine(each).States);
    expect(active).toHaveProperty(['See the client read back what it wrote']);
    expect(sleeping).not.toHaveProperty(['See the client read back what it wrote']);
  });

  test("knows the lab's label for nodes that borrow a kernel", () => {
    expect(SHARED_KERNEL.label).toBe(NODE_KIND_LABEL);
  });
});

test('the undo does not take a host that gives no answer for a clean one', async () => {
  const notes = [];
  const run = {
    marked: (wanted) => ({ value: wanted === NFS_PODS ? pods : undefined }),
    objects: () => [pod('inspector')],
    sync: async () => {},
    cluster: { pathOf: () => Promise.reject(new Trouble('no answer')) },
    poll: (check) => check(),
    note: (message) => notes.push(message),
  };
  await restoreServer(run);
  expect(notes).toEqual(['node-1 could not be checked for an NFS mount that outlived its pod']);
});
