import { expect, test } from 'vitest';
import { ALL_NODES } from '../../../lib/engine/judging/node-record.ts';
import { SHORTFALLS } from '../../../lib/kit/drain/record.ts';
import { NODE_LEASES } from '../../../lib/scenarios/node-lease-deletion/record.ts';
import { nodeLeaseDeletion } from '../../../lib/scenarios/node-lease-deletion/scenario.ts';
import { node } from '../../support/nodes.ts';
import { added, deleted, gap, judge, listed, mark, modified, reading, synced } from '../../support/timelines.ts';

const s = (seconds) => seconds * 1000;
const BOTH = [ALL_NODES, NODE_LEASES];

function lease(name, renewTime, { owner = `uid-${name}`, uid = `lease-${name}` } = {}) {
  const ownerReferences = owner ? [{ kind: 'Node', uid: owner }] : undefined;
  return { metadata: { name, uid, ownerReferences }, spec: { renewTime: String(renewTime), leaseDurationSeconds: 40 } };
}
const renewal = (at, name, more?) => modified(s(at), lease(name, at, more), NODE_LEASES);
const holder = (name, at) => ({ name, uid: `uid-${name}`, renewTime: String(at) });

/** Node b is removed at 20 s. Each part can be replaced. */
function run(parts = {}) {
  const healthy = {
    start: [
      ...['a', 'b'].flatMap((name) => [listed(0, node(name), ALL_NODES), listed(0, lease(name, 0), NODE_LEASES)]),
      mark(0, 'machine', { node: { name: 'b', uid: 'uid-b' } }),
      mark(s(1), 'roll-before', [holder('a', 0), holder('b', 0)]),
      mark([s(20), s(21)], 'remove-machine'),
    ],
    renewA: [renewal(10, 'a')],
    renewB: [renewal(10, 'b')],
    nodeGoes: [deleted(s(30), node('b'), ALL_NODES), mark(s(30), 'node-awaited')],
    leaseGoes: [deleted(s(31), lease('b', 10), NODE_LEASES)],
    hold: [mark(s(100), 'hold-over'), mark(s(101), 'roll-after', [holder('a', 10)])],
    renewAgain: [renewal(105, 'a')],
    restoring: [mark(s(200), 'restoring', { isReplaced: true })],
    nodes: [reading(s(210), SHORTFALLS, 'nodes', []), mark(s(210), 'nodes-awaited')],
    workloads: [reading(s(211), SHORTFALLS, 'workloads', [])],
    end: [synced(s(2000), BOTH)],
  };
  const entries = Object.values({ ...healthy, ...parts }).flat();
  return judge(
    nodeLeaseDeletion,
    entries.toSorted((x, y) => x.at - y.at),
  );
}

const staysUntil = (at) => ({ nodeGoes: [mark(s(at), 'node-awaited')], leaseGoes: [] });
const comesBack = (at, owner) => added(s(at), lease('b', at, { owner, uid: 'again' }), NODE_LEASES);
const successor = (at) => added(s(at), node('b', { uid: 'new-b' }), ALL_NODES);

test.for([
  ['all goes well', {}],
  ['a new node takes the name during the hold', { more: [successor(50), comesBack(51, 'new-b')] }],
  ['the replacement takes the name after the hold', { more: [comesBack(204, null), successor(205)] }],
  ['no group is meant to replace the machine', { restoring: [mark(s(200), 'restoring', { isReplaced: false })] }],
])('it passes when %s', ([, parts]) => {
  expect(run(parts)).toMatchObject({ verdict: 'passed', reason: '' });
});

test('workloads that lack the room which a hook took for good are no violation', () => {
  const entries = [
    mark(0, 'machine', { node: { name: 'b', uid: 'uid-b' }, provider: 'hook' }),
    mark(1, 'restoring', { isReplaced: false }),
    mark(2, 'nodes-awaited'),
    reading(s(601), SHORTFALLS, 'workloads', ['web was not ready']),
  ];
  expect(judge(nodeLeaseDeletion, entries).of('workloads-recover')).toMatchObject({
    verdict: 'unknown',
    message: expect.stringContaining('nothing replaced the removed machine'),
  });
});

test.for([
  ['leases-renewed', 'node a is Ready but had not renewed its Lease', { renewA: [], renewAgain: [] }],
  ['leases-renewed', 'node a is Ready but did not own its Lease', { renewA: [renewal(10, 'a', { owner: null })] }],
  ['leases-renewed', 'node a is Ready but had no Lease', { renewA: [deleted(s(2), lease('a', 0), NODE_LEASES)] }],
  ['node-goes', 'node b was still there 11.3 min after its machine stopped', staysUntil(700)],
  ['lease-goes', 'the Lease of b was still there', { leaseGoes: [] }],
  [
    'lease-goes',
    'still there 65 s after',
    { leaseGoes: [synced(s(95), BOTH), deleted(s(96), lease('b', 10), NODE_LEASES)] },
  ],
  ['lease-stays-gone', 'came back 8 s after its deletion, with no owner', { more: [comesBack(39, null)] }],
  ['lease-stays-gone', 'owned by the deleted Node', { more: [comesBack(39, 'uid-b'), successor(40)] }],
  ['lease-stays-gone', 'with no owner', { more: [comesBack(39, null), successor(90)] }],
  ['other-leases-renewed', 'node a is Ready but had not renewed', { renewAgain: [] }],
  [
    'other-leases-renewed',
    'node a stayed, but lost its Lease',
    { more: [deleted(s(31), lease('a', 10), NODE_LEASES)] },
  ],
  ['machine-replaced', '1 of 2 nodes Ready', { nodes: [reading(s(801), SHORTFALLS, 'nodes', ['1 of 2 nodes Ready'])] }],
  [
    'workloads-recover',
    'web was not ready',
    { workloads: [reading(s(811), SHORTFALLS, 'workloads', ['web was not ready'])] },
  ],
])('%s is violated: %s', ([id, message, parts]) => {
  expect(run(parts).of(id)).toMatchObject({ verdict: 'violated', message: expect.stringContaining(message) });
});

test.for([
  ['the machine never stopped', 'never stopped renewing', { ...staysUntil(700), more: [renewal(699, 'b')] }],
  ['the machine stopped only lately', 'it was not seen whether', { ...staysUntil(700), more: [renewal(600, 'b')] }],
  ['part of the hold was not seen', 'part of the hold', { more: [gap([s(40), s(60)], NODE_LEASES)] }],
  [
    'the Lease went in a gap',
    'not seen whether',
    { leaseGoes: [deleted([s(25), s(99)], lease('b', 10), NODE_LEASES)] },
  ],
  ['Leases could not be read to the end', 'lease-goes', { leaseGoes: [], end: [synced(s(25), BOTH)] }],
  ['a Lease with no owner may be a new node’s', 'was joining', { more: [comesBack(49, null), successor(50)] }],
  [
    'another node died',
    'node a stopped being Ready',
    { renewAgain: [modified(s(150), node('a', { ready: false }), ALL_NODES)] },
  ],
  [
    'the restore hook was lost with its invocation',
    'the restore-node hook may never have run, which explains that no node',
    { nodes: [mark(s(201), 'restore-unanswered'), reading(s(801), SHORTFALLS, 'nodes', ['no node'])] },
  ],
  ['every other node left', 'nothing to judge', { renewAgain: [deleted(s(102), node('a'), ALL_NODES)] }],
])('it is inconclusive when %s', ([, reason, parts]) => {
  expect(run(parts)).toMatchObject({ verdict: 'inconclusive', reason: expect.stringContaining(reason) });
});
