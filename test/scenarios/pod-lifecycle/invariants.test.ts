import { expect, test } from 'vitest';
import { OUR_PODS } from '../../../lib/engine/judging/pods.ts';
import { casesThatFit } from '../../../lib/scenarios/pod-lifecycle/pods.ts';
import { casesWith, EXIT, UPDATES } from '../../../lib/scenarios/pod-lifecycle/record.ts';
import { podLifecycle } from '../../../lib/scenarios/pod-lifecycle/scenario.ts';
import { inOrderOfChoice } from '../../../lib/scenarios/pod-lifecycle/steps.ts';
import { added, deleted, gap, judge, mark, modified, pod, reading, synced } from '../../support/timelines.ts';

const FEATURES = ['sidecar containers', 'sleep hooks', 'startup probes'];
const running = { state: { running: {} } };
const exited = (exitCode, reason = 'Error') => ({ state: { terminated: { exitCode, reason } } });

/** A case's pod on the first node, with its containers' statuses by name. */
function podOf(name, containers, options = {}) {
  const object = pod(`${name}-1`, options);
  const containerStatuses = Object.entries(containers).map(([name, status]) => ({ name, restartCount: 0, ...status }));
  return { ...object, status: { ...object.status, containerStatuses } };
}

/** A run in which every case's pod was created, and then nothing happened but these entries. */
function night(entries, { features = FEATURES, untested = [] } = {}) {
  const nodes = [{ name: 'node-1', pool: 'web', kubeletVersion: 'v1.34.3', room: 100 }];
  const start = [
    synced(0),
    mark(0, 'nodes-to-test', { nodes, untested }),
    mark(0, 'pod-features', features),
    mark(0, 'create-plain-pods'),
    mark(1, 'working-nodes', ['node-1']),
    ...casesWith(features).flatMap((name) => [
      mark(2, `create ${name}-1`),
      added(2, podOf(name, {}, { ready: false, phase: 'Pending' })),
    ]),
  ];
  return judge(podLifecycle, [...start, ...entries, synced(200_000)]);
}

const deletion = (name) => [mark(9000, `prepare ${name}-1`), mark(10_000, `delete ${name}-1`)];
const going = (name, containers, options) => podOf(name, containers, { terminating: true, ...options });

test('nothing holds on a timeline with nothing in it', () => {
  expect(judge(podLifecycle, [synced(0)]).invariants.filter(({ verdict }) => verdict !== 'unknown')).toEqual([]);
});

test('where no pod ever starts, only what speaks of statuses holds', () => {
  const held = night([]).invariants.filter(({ verdict }) => verdict === 'held');
  expect(held.map(({ id }) => id)).toEqual(['finished-pods-are-stopped', 'status-never-regresses']);
});

test("without sidecars their invariants are left out, and a pool that had no turn is named in each other's", () => {
  const { invariants } = night([], { features: [], untested: [{ pool: 'gpu', kubeletVersion: 'v1.33.4' }] });
  expect(invariants).toHaveLength(16);
  for (const { unjudged } of invariants)
    expect(unjudged.at(-1)).toMatchObject({ name: 'gpu@v1.33.4', verdict: 'not-judged' });
});

const FAILED = { phase: 'Failed', ready: false };
test.for([
  ['went from Running to Pending', [{ main: running }], [{ main: running }, { phase: 'Pending' }]],
  [
    'went from Failed to Succeeded',
    [{ main: exited(7) }, FAILED],
    [{ main: exited(7) }, { phase: 'Succeeded', ready: false }],
  ],
  ['lost the status of its container main', [{ main: running }], [{}]],
  ['restart count of main fall from 1 to 0', [{ main: { ...running, restartCount: 1 } }], [{ main: running }]],
  [
    'exited with 7, and then no exit code',
    [{ main: exited(7) }, FAILED],
    [{ main: exited(137, 'ContainerStatusUnknown') }, FAILED],
  ],
  ['exited with 7, and then 0', [{ main: exited(7) }, FAILED], [{ main: exited(0) }, FAILED]],
])('status-never-regresses is violated: %s', ([message, before, after]) => {
  const { of } = night([modified(10, podOf('never', ...before)), modified(20, podOf('never', ...after))]);
  expect(of('status-never-regresses')).toMatchObject({
    verdict: 'violated',
    message: expect.stringContaining(message),
  });
});

test('an exit code that moves to lastState while its container waits is not lost', () => {
  const waiting = { state: { waiting: {} }, lastState: exited(7).state };
  const { of } = night([
    modified(10, podOf('on-failure', { main: exited(7) })),
    modified(20, podOf('on-failure', { main: waiting })),
  ]);
  expect(of('status-never-regresses').verdict).toBe('held');
});

test.for([
  ['was Failed while its container main was running', { main: running }, FAILED],
  ['was Failed and Ready', { main: exited(7) }, { phase: 'Failed' }],
])('finished-pods-are-stopped is violated: %s', ([message, containers, options]) => {
  const { of } = night([modified(10, podOf('never', containers, options))]);
  expect(of('finished-pods-are-stopped')).toMatchObject({
    verdict: 'violated',
    message: expect.stringContaining(message),
  });
});

test.for([
  ['ended as Succeeded, not Failed', { main: exited(7), 'test-succeeds': exited(0) }, 'Succeeded'],
  ['reported 1 for its container main, which exits with 7', { main: exited(1), 'test-succeeds': exited(0) }, 'Failed'],
])('exit-codes-and-phases is violated: %s', ([message, containers, phase]) => {
  const others = modified(10, podOf('on-failure', { main: exited(0) }, { phase: 'Succeeded' }));
  const { of } = night([others, modified(10, podOf('never', containers, { phase, ready: false }))]);
  expect(of('exit-codes-and-phases').message).toContain(message);
});

test.for([
  ['violated', 'before its deletion', modified(9500, podOf('starting', { main: running }))],
  ['held', 'while it terminates', modified(11_000, going('starting', { main: running }))],
])('readiness-follows-probe is %s if a pod that never passed its startup probe is Ready %s', ([verdict, , entry]) => {
  const { of } = night([
    modified(3000, podOf('readiness', { main: running })),
    mark(4000, 'fail-probe readiness-1'),
    modified(5000, podOf('readiness', { main: running }, { ready: false })),
    mark(6000, 'pass-probe readiness-1'),
    modified(7000, podOf('readiness', { main: running })),
    entry,
  ]);
  expect(of('readiness-follows-probe').verdict).toBe(verdict);
});

const stopsWith = (code) => deleted(31_000, going('readiness', { main: exited(code) }, { ready: false }));
test.for([
  [
    'held',
    'became unready',
    [modified(12_000, going('readiness', { main: running }, { ready: false })), stopsWith(EXIT.probedInVain)],
  ],
  ['violated', 'its readiness probe was no longer run', [stopsWith(EXIT.notProbed)]],
  ['violated', 'though its readiness probe was failing', [stopsWith(EXIT.probedInVain)]],
  ['unknown', 'was not seen while it stopped', [gap([11_000, 31_000], OUR_PODS), stopsWith(EXIT.probedInVain)]],
  ['unknown', 'was not seen while it stopped', [stopsWith(0)]],
])('readiness-while-terminating is %s: %s', ([verdict, message, entries]) => {
  const { of } = night([...deletion('readiness'), ...entries]);
  expect(of('readiness-while-terminating')).toMatchObject({ verdict, message: expect.stringContaining(message) });
});

test.for([
  ['held', 26_000, EXIT.asExpected],
  ['violated', 20_000, EXIT.asExpected],
  ['violated', 26_000, EXIT.killed],
  ['unknown', 26_000, 0],
])('killed-after-grace-period is %s for a pod that went at %d, its slow container with %d', ([verdict, at, code]) => {
  const gone = deleted(at, going('stubborn', { main: exited(EXIT.killed), 'test-slow': exited(code) }));
  expect(night([...deletion('stubborn'), gone]).of('killed-after-grace-period').verdict).toBe(verdict);
});

test('killed-after-grace-period is violated by a pod that is never killed', () => {
  const { of } = night([...deletion('stubborn'), modified(10_100, going('stubborn', { main: running }))]);
  expect(of('killed-after-grace-period').message).toContain('was still there');
});

test.for([
  ['violated', { error: '500', isOnlyThisPod: true }],
  ['unknown', { error: '500', isOnlyThisPod: false }],
  ['unknown', { error: 'admission webhook "x" denied the request', isOnlyThisPod: true }],
])('hooked-pod-updatable is %s after %o', ([verdict, answer]) => {
  const { of } = night([reading(100_000, UPDATES, 'hooked-1', answer), mark([5000, 100_000], 'update hooked-1')]);
  expect(of('hooked-pod-updatable').verdict).toBe(verdict);
});

test.for([
  ['sidecars-start-first', 'had never passed', modified(10, podOf('sidecar-starting', { 'test-unstarted': running }))],
  ['poststart-runs', 'before its postStart hook had ended', modified(10, podOf('in-post-start', { main: running }))],
  [
    'liveness-restarts',
    'while its liveness probe passed',
    modified(10, podOf('liveness', { main: { ...running, restartCount: 1 } })),
  ],
])('%s is violated: %s', ([id, message, entry]) => {
  expect(night([entry]).of(id)).toMatchObject({ verdict: 'violated', message: expect.stringContaining(message) });
});

test.for([
  [{ hasBegun: true }, 'held', 'a postStart hook ran'],
  [{ hasBegun: false }, 'violated', 'its postStart hook had not run'],
  [{ error: 'no answer in 30 s' }, 'unknown', 'was not seen in its postStart hook: no answer in 30 s'],
])('poststart-runs after a look that gave %o is %s', ([seen, verdict, message]) => {
  const { of } = night([
    mark([5000, 6000], 'postStart hook of in-post-start-1', seen),
    modified(40_000, podOf('in-post-start', { main: running })),
  ]);
  expect(of('poststart-runs')).toMatchObject({ verdict, message: expect.stringContaining(message) });
});

test.for([
  [5, 1],
  [10, 2],
  [11, 3],
  [26, 14],
])('room for %d small pods takes %d cases at a time', ([room, cases]) => {
  expect(casesThatFit({ image: 'busybox', labels: {} }, FEATURES, room)).toBe(cases);
});

const unschedulable = podOf('hooked', {}, { ready: false, phase: 'Pending' });
unschedulable.status.conditions.push({ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' });
test.for([
  [
    'istio-proxy was injected',
    modified(10, podOf('hooked', { main: running, 'istio-proxy': running }, { ready: false })),
  ],
  ['someone else deleted', deleted(10, podOf('hooked', {}, { ready: false }))],
  [
    'disrupted from outside (PreemptionByScheduler)',
    modified(10, podOf('hooked', {}, { ready: false, disruptedBy: 'PreemptionByScheduler' })),
  ],
  ['no room', modified(10, unschedulable)],
])("a pod that is not Ready is not the kubelet's fault when: %s", ([message, entry]) => {
  expect(night([]).of('hooked-pod-ready').verdict).toBe('violated');
  expect(night([entry]).of('hooked-pod-ready')).toMatchObject({
    verdict: 'unknown',
    message: expect.stringContaining(message),
  });
});

test('each kubelet version is chosen before a second pool of any, the newest node of a pool first, and the pools take turns', () => {
  const node = (name, pool, kubeletVersion, creationTimestamp = '2027-01-01') => ({
    metadata: { name, creationTimestamp, labels: { 'karpenter.sh/nodepool': pool } },
    status: { nodeInfo: { kubeletVersion } },
  });
  const nodes = [
    node('a-old', 'a', 'v1', '2026-01-01'),
    node('a-new', 'a', 'v1'),
    node('b', 'b', 'v1'),
    node('c', 'c', 'v1'),
    node('d', 'c', 'v2'),
  ];
  const firstOfV1 = new Set();
  for (let run = 0; run < 30; run++) {
    const order = inOrderOfChoice(nodes, `run-${run}`).map(({ metadata }) => metadata.name);
    expect(order.indexOf('a-old')).toBe(order.indexOf('a-new') + 1);
    const [one, two] = order.filter((name) => name !== 'a-old');
    expect([one, two]).toContain('d');
    firstOfV1.add(one === 'd' ? two : one);
  }
  expect(firstOfV1).toEqual(new Set(['a-new', 'b', 'c']));
});
