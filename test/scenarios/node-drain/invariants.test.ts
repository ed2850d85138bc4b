import { describe, expect, test } from 'vitest';
import { EVICTION_ANSWERS, OUR_BUDGETS } from '../../../lib/engine/judging/eviction-record.ts';
import { ALL_NODES } from '../../../lib/engine/judging/node-record.ts';
import { OUR_PODS } from '../../../lib/engine/judging/pods.ts';
import { SHORTFALLS } from '../../../lib/kit/drain/record.ts';
import { OUR_DEPLOYMENTS } from '../../../lib/kit/pods/record.ts';
import { nodeDrain } from '../../../lib/scenarios/node-drain/scenario.ts';
import { node } from '../../support/nodes.ts';
import {
  added,
  deleted,
  gap,
  judge,
  listed,
  mark,
  modified,
  pod,
  reading,
  synced,
  target,
} from '../../support/timelines.ts';

const TAINTED = { taints: [{ key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' }] };
const OURS = { annotations: { 'seatrial.dev/cordoned-by': 'ns' } };
const cordoned = (metadata = OURS) => node('node-1', { spec: { unschedulable: true, ...TAINTED }, metadata });
const ours = (uid, more = {}) => ({ metadata: { name: uid, uid, generation: 1 }, ...more });
const sync = (at) => synced(at, [OUR_PODS, ALL_NODES]);
const accepted = (at, name) => reading(at, EVICTION_ANSWERS, `uid-${name}`, { outcome: 'accepted', code: 201 });
const evicted = (at, name) => [accepted(at, name), modified(at + 1, pod(name, { terminating: true }))];
const moved = (name, more = {}) => pod(name, { node: 'node-2', ...more });
const [NODE_1, NODE_2] = ['node-1', 'node-2'].map((name) => ({ name, uid: `uid-${name}` }));

/** Pods a and b leave node-1 in turn, and c and d replace them on node-2. A test replaces the parts that differ. */
function drain(parts = {}) {
  const all = {
    start: [
      mark(0, 'drain-site', { node: NODE_1, havens: [NODE_2] }),
      ...['node-1', 'node-2'].map((name) => listed(1, node(name), ALL_NODES)),
      ...['a', 'b'].map((name) => added(2, pod(name))),
      added(3, ours('budget'), OUR_BUDGETS),
      added(3, ours('test-app'), OUR_DEPLOYMENTS),
      sync(4),
    ],
    testPods: [mark(5, 'residents', [target('a'), target('b')])],
    cordon: [mark(10, 'cordon'), modified(11, cordoned(), ALL_NODES)],
    first: evicted(100, 'a'),
    replaced: [added(200, moved('c'))],
    second: [...evicted(300, 'b'), added(400, moved('d'))],
    drained: [mark(5000, 'drained', true), sync(5001)],
    uncordon: [mark(6000, 'uncordon')],
    open: [modified(6010, node('node-1'), ALL_NODES)],
    others: [mark(8000, 'nodes-awaited'), reading(8001, SHORTFALLS, 'workloads', [])],
    end: [sync(20_000)],
    ...parts,
  };
  const entries = Object.values(all).flat();
  return judge(
    nodeDrain,
    entries.sort((a, b) => a.at - b.at),
    { params: { pods: 2, deadline: 1000, recovery: 1000 } },
  );
}

function expectInconclusive(outcome, id, message) {
  expect(outcome.of(id)).toMatchObject({ verdict: 'unknown', message: expect.stringContaining(message) });
  expect(outcome.verdict).toBe('inconclusive');
}

const nodeDeleted = { outside: [deleted(150, cordoned(), ALL_NODES)] };

test('a drain that moves one pod at a time passes', () => {
  const outcome = drain();
  expect(outcome.verdict).toBe('passed');
  expect(outcome.of('pods-return')?.message).toBe('2 pods moved off node-1, the slowest in 99 ms');
});

describe('minimum-available', () => {
  const tooSoon = { second: [...evicted(110, 'b'), added(400, moved('d'))] };
  const instead = (...entries) => ({ second: [...entries, added(400, moved('d'))] });

  test('is violated when the second pod is evicted before the first is replaced', () => {
    expect(drain(tooSoon).reason).toBe(
      "minimum-available: healthy pods fell to 0, under the budget's minimum of 1, 101 ms into the drain of node-1. Evicted: a, b",
    );
  });

  test.for([
    [
      'stopped being Ready without being evicted',
      instead(modified(110, pod('b', { ready: false })), ...evicted(300, 'b')),
    ],
    ["was deleted, but not by Seatrial's eviction", instead(deleted(110, pod('b')))],
    [
      'disrupted from outside (PreemptionByScheduler)',
      instead(accepted(109, 'b'), deleted(110, pod('b', { disruptedBy: 'PreemptionByScheduler' }))),
    ],
    ['someone else removed node node-1', { ...tooSoon, ...nodeDeleted }],
    ['changed the test PodDisruptionBudget', { ...tooSoon, outside: [deleted(50, ours('budget'), OUR_BUDGETS)] }],
  ])('a fall is unknown when: %s', ([message, parts]) =>
    expectInconclusive(drain(parts), 'minimum-available', message),
  );

  describe('across a gap', () => {
    const during = [50, 450];
    const relisted = (...changes) => [gap(during, OUR_PODS), ...changes];

    test('is unknown when both pods were replaced in it, though the list shows the deletions first', () => {
      const first = [accepted(100, 'a'), accepted(300, 'b')];
      const gone = ['a', 'b'].map((name) => deleted(during, pod(name)));
      const second = relisted(...gone, ...['c', 'd'].map((name) => listed(during, moved(name))));
      expectInconclusive(drain({ first, replaced: [], second }), 'minimum-available', 'not being watched');
    });

    test.for([
      ['t0', 'passed'],
      ['t1', 'inconclusive'],
    ])('with a pod that has been Ready since %s, the run is %s', ([readySince, verdict]) => {
      const replaced = relisted(
        deleted(during, pod('a')),
        listed(during, pod('b', { readySince })),
        listed(during, moved('c')),
      );
      const second = [...evicted(500, 'b'), added(600, moved('d'))];
      expect(drain({ first: [accepted(100, 'a')], replaced, second }).verdict).toBe(verdict);
    });
  });
});

describe('pods-return', () => {
  const stalled = (...replaced) => ({ replaced, second: [], drained: [sync(1200), mark(1201, 'drained', false)] });
  const pending = (status) => ({ ...moved('c'), status: { phase: 'Pending', ...status } });
  const unready = added(200, moved('c', { ready: false }));
  const cameBack = added(200, pod('c'));

  test.for([
    ['none was created', stalled()],
    ['pod ns/c on node-2 was Running but not Ready', stalled(unready, modified(7000, moved('c')))],
    ['pod ns/c on node-1 was Ready', stalled(cameBack)],
  ])('is violated when %s', ([state, parts]) => {
    expect(drain(parts).reason).toBe(
      `pods-return: pod ns/a on node-1 had no Ready replacement on another node ${parts.replaced.length > 1 ? '1.1' : '19.9'} s after its eviction (${state}); the deadline is 1 s`,
    );
  });

  const refusal = { status: { conditions: [{ type: 'ReplicaFailure', status: 'True', message: 'exceeded quota' }] } };
  const unschedulable = { conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' }] };
  const unpulled = { containerStatuses: [{ state: { waiting: { reason: 'ImagePullBackOff' } } }] };
  const creating = pending({ containerStatuses: [{ state: { waiting: { reason: 'ContainerCreating' } } }] });

  test('a replacement that is still being created is unknown only on a node that has not run the test image', () => {
    const outcome = drain(stalled(added(200, creating), modified(7000, moved('c'))));
    expectInconclusive(outcome, 'pods-return', 'node node-2 had not run the test image before');
    expect(outcome.remedy).toContain('Lengthen the deadline');
    const neighbour = {
      neighbour: [added(2, moved('e'))],
      testPods: [mark(5, 'residents', [target('a'), target('b'), target('e', 'node-2')])],
    };
    expect(drain({ ...stalled(added(200, creating)), ...neighbour }).of('pods-return').verdict).toBe('violated');
  });

  const scaled = { metadata: { ...ours('test-app').metadata, generation: 2 } };

  test.for([
    ['the test pod could not be scheduled on any other node', stalled(added(200, pending(unschedulable)))],
    [
      'the test pod could not be scheduled on any other node',
      stalled(added(200, pending(unschedulable)), modified(1000, pending({}))),
    ],
    ['the test image could not be pulled', stalled(added(200, pending(unpulled)))],
    ['could not be created (exceeded quota)', stalled(modified(200, ours('test-app', refusal), OUR_DEPLOYMENTS))],
    ['changed the test Deployment', stalled(modified(200, scaled, OUR_DEPLOYMENTS))],
    ['someone else removed node node-2', stalled(unready, deleted(300, node('node-2'), ALL_NODES))],
    ['someone else deleted pod ns/c', stalled(unready, deleted(300, moved('c', { ready: false })))],
    ['lifted the cordon of node node-1', stalled(modified(150, node('node-1'), ALL_NODES), cameBack)],
    ['changed while it was not being watched', stalled(listed([50, 150], cordoned(), ALL_NODES), cameBack)],
    ['not seen whether that was within 1 s', { second: [...evicted(300, 'b'), added([301, 2000], moved('d'))] }],
    ['no test pod was on node-1', { testPods: [mark(5, 'residents', [target('a', 'node-2')])] }],
    ['did not move all the test pods', { second: [] }],
    ['did not move all the test pods', { drained: [] }],
    [
      'not known who evicted',
      { first: [gap([50, 150]), deleted(100, pod('a', { disruptedBy: 'EvictionByEvictionAPI' }))] },
    ],
    ["was deleted, but not by Seatrial's eviction", { first: [deleted(100, pod('a'))] }],
  ])('is unknown when: %s', ([message, parts]) => expectInconclusive(drain(parts), 'pods-return', message));
});

describe('node-uncordoned', () => {
  test.for([
    ['cordoned', []],
    ['tainted as unschedulable', [modified(6010, node('node-1', { spec: TAINTED }), ALL_NODES)]],
  ])('is violated when the node stays %s', ([state, open]) => {
    expect(drain({ open }).reason).toBe(
      `node-uncordoned: node node-1 was still ${state} 14 s after it was uncordoned; the deadline is 1 s`,
    );
  });

  test.for([
    ['someone else cordoned node node-1', { open: [modified(6010, cordoned({}), ALL_NODES)] }],
    ['someone else removed node node-1', { open: [], ...nodeDeleted }],
    ['never seen cordoned', { cordon: [mark(10, 'cordon')] }],
  ])('is unknown when: %s', ([message, parts]) => expectInconclusive(drain(parts), 'node-uncordoned', message));
});

describe('workloads-recover', () => {
  const others = [
    mark(8000, 'nodes-awaited'),
    reading(9000, SHORTFALLS, 'workloads', ['ReplicaSet shop/web had 0 of 1']),
  ];

  test('is violated by a displaced workload that is not ready in time', () => {
    expect(drain({ others }).reason).toBe(
      'workloads-recover: ReplicaSet shop/web had 0 of 1 after 1 s; the deadline is 1 s',
    );
  });

  test.for([
    ['someone else removed node node-1', deleted(7000, node('node-1'), ALL_NODES)],
    ['someone else cordoned node node-1', modified(7000, cordoned({}), ALL_NODES)],
  ])('is unknown when: %s', ([message, outside]) => {
    expectInconclusive(drain({ others, outside: [outside] }), 'workloads-recover', message);
  });
});
