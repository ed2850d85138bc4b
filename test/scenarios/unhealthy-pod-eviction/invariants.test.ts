import { expect, test } from 'vitest';
import { EVICTION_ANSWERS, OUR_BUDGETS } from '../../../lib/engine/judging/eviction-record.ts';
import { OUR_PODS } from '../../../lib/engine/judging/pods.ts';
import { ALWAYS_ALLOW, ENOUGH, TOO_FEW } from '../../../lib/scenarios/unhealthy-pod-eviction/invariants.ts';
import { unhealthyPodEviction } from '../../../lib/scenarios/unhealthy-pod-eviction/scenario.ts';
import { added, deleted, judge, mark, modified, pod, reading, synced, target } from '../../support/timelines.ts';

const UNHEALTHY = ['pending', 'unready', 'protected', 'always-unready'];
const READY = ['ready', 'always-ready'];
const DOCUMENTED = {
  terminating: ['accepted', 'goes'],
  pending: ['accepted', 'goes'],
  unready: ['accepted', 'goes'],
  'always-unready': ['accepted', 'goes'],
  protected: ['budget-spent'],
  ready: ['budget-spent'],
  'always-ready': ['budget-spent'],
};

const podOf = (role, more = {}) =>
  pod(`${role}-1`, { ready: READY.includes(role), phase: role === 'pending' ? 'Pending' : 'Running', ...more });

const budget = ({ name, minAvailable, healthy, policy }) => ({
  metadata: { name, uid: name },
  spec: { unhealthyPodEvictionPolicy: policy },
  status: { desiredHealthy: minAvailable, currentHealthy: healthy, disruptionsAllowed: 0 },
});

/** By role, the answers to its eviction, and whether the pod then `goes` or `sticks` in Terminating. */
function judged(changes = {}, { hasPolicies = true, more = [] } = {}) {
  const fates = Object.entries({ ...DOCUMENTED, ...changes });
  const happenings = (role, event, at) => {
    const leaving = podOf(role, { terminating: true });
    if (event === 'sticks') return [modified(at, leaving)];
    if (event === 'goes') return [modified(at, leaving), deleted(3000, leaving)];
    return [reading(at, EVICTION_ANSWERS, `uid-${role}-1`, { outcome: event, code: 0, message: event })];
  };
  const targets = (roles) => roles.map((role) => target(`${role}-1`));
  const entries = [
    mark(0, 'has-policies', hasPolicies),
    ...fates.map(([role]) => added(0, podOf(role))),
    ...[ENOUGH, TOO_FEW, ALWAYS_ALLOW].map((plan) => added(0, budget(plan), OUR_BUDGETS)),
    mark(500, 'ready-pods', targets(READY)),
    mark(500, 'unhealthy-pods', targets(UNHEALTHY)),
    mark(500, 'terminating-pod', targets(['terminating'])),
    ...['terminating', 'unhealthy', 'ready'].map((name) => mark([1000, 1100], `evict-${name}`)),
    ...fates.flatMap(([role, events]) => events.flatMap((event, index) => happenings(role, event, 1010 + index))),
    ...more,
    mark(1200, 'evictions-answered'),
    synced(100_000, [OUR_PODS, OUR_BUDGETS]),
  ];
  return judge(
    unhealthyPodEviction,
    entries.toSorted((a, b) => a.at - b.at),
  );
}

const unheld = ({ invariants }) =>
  Object.fromEntries(invariants.filter(({ verdict }) => verdict !== 'held').map(({ id, verdict }) => [id, verdict]));

test('a cluster that does as documented passes', () => {
  expect(judged()).toMatchObject({ verdict: 'passed', invariants: { length: 7 } });
});

test.for([
  ['pending-pod-evicted', { pending: ['budget-spent'] }, 'eviction of Pending pod ns/pending-1 on node-1 was refused'],
  ['pending-pod-evicted', { pending: ['unanswered', 'budget-spent'] }, 'was refused'],
  ['terminating-pod-evicted', { terminating: ['budget-spent', 'goes'] }, 'of terminating pod ns/terminating-1'],
  ['unready-pod-evicted', { unready: ['budget-spent'] }, 'of unready pod ns/unready-1'],
  ['always-allow-evicts', { 'always-unready': ['budget-spent'] }, 'of unready pod ns/always-unready-1'],
  ['unready-pod-protected', { protected: ['accepted', 'goes'] }, 'although too few were healthy'],
  ['unready-pod-protected', { protected: ['unanswered', 'goes', 'gone'] }, 'although too few were healthy'],
  ['ready-pods-refused', { 'always-ready': ['accepted', 'goes'] }, 'allowed no disruption'],
  ['evicted-pods-gone', { pending: ['accepted', 'sticks'] }, 'was still there (Terminating)'],
])('%s alone is violated by %j', ([id, changes, message]) => {
  const outcome = judged(changes);
  expect(unheld(outcome)).toEqual({ [id]: 'violated' });
  expect(outcome.of(id).message).toContain(message);
});

test('an eviction that is accepted and deletes nothing is a violation', () => {
  expect(judged({ unready: ['accepted'] }).of('unready-pod-evicted').message).toContain('the pod was not deleted');
});

test.for([
  [{ pending: ['unanswered', 'goes', 'gone'], protected: ['unanswered', 'not-now', 'budget-spent'] }, 'passed'],
  [{ terminating: ['unanswered', 'accepted', 'goes'] }, 'passed'],
  [{ terminating: ['unanswered', 'goes', 'gone'] }, 'inconclusive'],
  [{ terminating: ['not-now', 'goes'] }, 'inconclusive'],
  [{ pending: ['unanswered'] }, 'inconclusive'],
  [{ pending: ['conflict'] }, 'inconclusive'],
  [{ protected: ['unanswered'] }, 'inconclusive'],
  [{ protected: ['unanswered', 'budget-spent', 'goes'] }, 'inconclusive'],
])('lost and unclear answers never fail a run: %j is %s', ([changes, verdict]) => {
  expect(judged(changes).verdict).toBe(verdict);
});

test.for([
  [{ unready: ['budget-spent'] }, modified(1150, budget({ ...ENOUGH, healthy: 0 }), OUR_BUDGETS), 'did not stay at 1'],
  [{ unready: ['budget-spent'] }, modified(1005, podOf('unready', { ready: true })), 'was Ready when it was to be'],
  [{}, modified(1005, podOf('pending', { phase: 'Running' })), 'was Running but not Ready when'],
  [
    { protected: ['accepted', 'goes'] },
    modified(900, budget({ ...TOO_FEW, policy: 'AlwaysAllow' }), OUR_BUDGETS),
    'changed the unhealthy-pod policy',
  ],
])('an answer about a pod or budget that was not as arranged proves nothing (%#)', ([changes, entry, reason]) => {
  expect(judged(changes, { more: [entry] })).toMatchObject({
    verdict: 'inconclusive',
    reason: expect.stringContaining(reason),
  });
});

test('on a server with no policies, AlwaysAllow is left out and does not count as held', () => {
  const outcome = judged({ 'always-unready': [] }, { hasPolicies: false });
  expect([outcome.verdict, outcome.of('always-allow-evicts')]).toEqual(['passed', undefined]);
});
