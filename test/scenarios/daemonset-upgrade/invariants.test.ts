import { expect, test } from 'vitest';
import { ALL_NODES } from '../../../lib/engine/judging/node-record.ts';
import { OUR_PODS } from '../../../lib/engine/judging/pods.ts';
import { OUR_DAEMON_SETS } from '../../../lib/scenarios/daemonset-upgrade/coverage.ts';
import { daemonsetUpgrade } from '../../../lib/scenarios/daemonset-upgrade/scenario.ts';
import { node } from '../../support/nodes.ts';
import { added, deleted, gap, judge, listed, mark, modified, pod, synced } from '../../support/timelines.ts';

const s = (seconds) => seconds * 1000;
const ALL = [OUR_PODS, ALL_NODES, OUR_DAEMON_SETS];

function status(at, desired, { scheduled = desired, ready = desired } = {}) {
  const counts = { desiredNumberScheduled: desired, currentNumberScheduled: scheduled, numberReady: ready };
  const daemonSet = {
    metadata: { name: 'ds', uid: 'ds', generation: 1 },
    status: { observedGeneration: 1, ...counts },
  };
  return modified(s(at), daemonSet, OUR_DAEMON_SETS);
}

const on = (name, more = {}) => pod(`on-${name}`, { node: name, ...more });
const stuck = (status) => ({ ...pod('stuck'), spec: {}, status: { phase: 'Pending', ...status } });
const noRoom = stuck({
  conditions: [{ type: 'PodScheduled', status: 'False', message: '0/3 nodes are available: 1 Too many pods.' }],
});
const joins = (at, name, more?) => added(s(at), node(name, more), ALL_NODES);

/** Nodes a and b have their pods, and the upgrade is over at 1000 s. */
function run(events, due = ['a', 'b']) {
  const entries = [
    ...['a', 'b'].flatMap((name) => [listed(0, node(name), ALL_NODES), listed(0, on(name))]),
    ...[status(0, 2), synced(1, ALL), mark(2, 'due-before', ['uid-a', 'uid-b']), mark(3, 'checked-before')],
    ...[
      mark(4, 'before-upgrade'),
      mark(s(1000), 'upgraded'),
      mark(
        s(1000),
        'due-after',
        due.map((name) => `uid-${name}`),
      ),
    ],
    ...[synced(s(1301), ALL), mark(s(1302), 'checked-after'), ...events],
  ];
  return judge(
    daemonsetUpgrade,
    entries.toSorted((x, y) => x.at - y.at),
  );
}

const replacesB = (at, more = {}) => [deleted(s(at), on('b', more)), added(s(at + 1), pod('next', { node: 'b' }))];

test.for([
  ['nothing is touched, though the API server restarts', [gap([s(10), s(20)], OUR_PODS)]],
  [
    'a node is replaced',
    [deleted(s(10), node('b'), ALL_NODES), joins(20, 'c'), added(s(40), on('c')), deleted(s(70), on('b'))],
    ['a', 'c'],
  ],
  ['a node reboots', [modified(s(12), node('b', { info: { bootID: 'new' } }), ALL_NODES), ...replacesB(10)]],
  ['a pod is evicted on purpose', replacesB(10, { disruptedBy: 'EvictionByEvictionAPI' })],
  ['a node has only just joined', [status(999, 3, { ready: 2 }), joins(999, 'c')]],
  ['a Windows node has no pod', [joins(10, 'w', { labels: { 'kubernetes.io/os': 'windows' } })]],
  [
    'a pod is unready only while the API server is away',
    [modified(s(10), on('b', { ready: false })), gap([s(10), s(600)], OUR_PODS), modified(s(610), on('b'))],
  ],
])('it passes when %s', ([, events, due]) => {
  expect(run(events, due)).toMatchObject({ verdict: 'passed', reason: '' });
});

test('a node with no room is named, and is no failure', () => {
  const outcome = run([joins(10, 'c'), added(s(11), noRoom), status(11, 3, { ready: 2 })], ['a', 'b', 'c']);
  expect(outcome.verdict).toBe('passed');
  expect(outcome.of('one-pod-per-node-after')?.message).toContain('2 nodes (no room on c)');
});

const AFTER = 'one-pod-per-node-after';
const fargate = { labels: { 'eks.amazonaws.com/compute-type': 'fargate' } };

test.for([
  [AFTER, 'node b had no pod', [deleted(s(10), on('b'))]],
  [AFTER, 'node b had no pod', [deleted(s(10), on('b')), joins(10, 'c'), added(s(11), noRoom)]],
  [AFTER, 'node b had 2 pods', [added(s(10), pod('twin', { node: 'b' }))]],
  [AFTER, 'the pod on node b was Running but not Ready', [modified(s(999), on('b', { ready: false }))]],
  [AFTER, 'node f is a Fargate node, but had pod on-f', [joins(10, 'f', fargate), added(s(11), on('f'))]],
  [AFTER, '2 desired, 2 scheduled, 0 ready', [status(10, 2, { ready: 0 })]],
  [AFTER, '2 desired, 1 scheduled, 2 ready', [status(10, 2, { scheduled: 1 })]],
  [AFTER, '3 desired, 3 scheduled, 3 ready for 2 eligible nodes', [status(10, 3)]],
  ['pods-not-replaced', 'pod ns/on-b on b was deleted 10 s after', replacesB(10)],
  ['pods-not-replaced', 'though its node stayed', [...replacesB(10), deleted(s(500), node('b'), ALL_NODES)]],
  ['pods-not-replaced', 'at most 20 s after', [gap([s(10), s(20)], OUR_PODS), deleted([s(10), s(20)], on('b'))]],
  [
    'nodes-stay-covered',
    'node c had no ready pod for 6.7 min',
    [joins(100, 'c'), added(s(500), on('c')), status(500, 3)],
  ],
])('%s is violated: %s', ([id, message, events]) => {
  expect(run(events).of(id)).toMatchObject({ verdict: 'violated', message: expect.stringContaining(message) });
});

test('an outage that both watches missed is taken off a spell once', () => {
  const outage = [gap([s(100), s(400)], OUR_PODS), gap([s(100), s(400)], ALL_NODES)];
  const spell = [modified(s(10), on('b', { ready: false })), modified(s(700), on('b'))];
  expect(run([...outage, ...spell]).reason).toContain('node b had no ready pod for 6.5 min');
});

test('a node without its pod before the upgrade is a violation', () => {
  const nodes = [listed(0, node('a'), ALL_NODES), listed(0, node('b'), ALL_NODES), listed(0, on('a'))];
  const wait = [mark(2, 'due-before', ['uid-a', 'uid-b']), synced(s(301), ALL), mark(s(302), 'checked-before')];
  const { reason } = judge(daemonsetUpgrade, [...nodes, status(0, 2), synced(1, ALL), ...wait]);
  expect(reason).toMatch(/^one-pod-per-node-before: node b had no pod/);
});

test('a node that is down, or cannot pull our image, makes it inconclusive', () => {
  const down = run([modified(s(10), node('b', { ready: false }), ALL_NODES)]);
  expect(down).toMatchObject({ verdict: 'inconclusive', reason: `${AFTER}: node b was not Ready` });
  const pulling = stuck({ containerStatuses: [{ state: { waiting: { reason: 'ImagePullBackOff' } } }] });
  const events = [joins(10, 'c'), added(s(11), { ...pulling, spec: { nodeName: 'c' } })];
  expect(run(events, ['a', 'b', 'c'])).toMatchObject({
    verdict: 'inconclusive',
    reason: expect.stringContaining('ImagePull'),
  });
});
