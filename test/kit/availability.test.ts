import { expect, test } from 'vitest';
import { OUR_PODS } from '../../lib/engine/judging/pods.ts';
import { CREATION_FAILURES } from '../../lib/kit/pods/setup-problems.ts';
import { BEFORE_UPGRADE, markOf, podsSurvive, recovers, staysAvailable, UPGRADED } from '../../lib/sdk/index.ts';
import { timelineOf } from '../../lib/timeline/timeline.ts';
import { added, deleted, gap, listed, mark, modified, pod, reading, synced, target } from '../support/timelines.ts';

const web = { labels: { app: 'web' }, count: 3 };
const [pods, deed] = [markOf('pods'), markOf('deed')];
const of = (name, more = {}) => pod(name, { labels: web.labels, ...more });
const going = (time, name, more = {}) => modified(time, of(name, { terminating: true, ...more }));
const START = [...['a', 'b', 'c'].map((name) => listed(1, of(name))), listed(1, pod('other')), synced(2)];
const DONE = mark([100, 200], deed.name);

function verdictOf(invariant, entries) {
  const judgement = invariant.judge({ timeline: timelineOf([...START, ...entries]) });
  return `${judgement.verdict}: ${judgement.message ?? judgement.findings[0].message}`;
}

test.for([
  ['held: at least 2 of 3', [going(110, 'a'), added(150, of('d')), going(160, 'b'), DONE, synced(300)]],
  [
    'violated: pod ns/b on node-1 was deleted, after which 1 of 3',
    [going(110, 'a'), going(111, 'b'), DONE, synced(300)],
  ],
  [
    'violated: pod ns/b on node-1 stopped being Ready',
    [going(110, 'a'), DONE, modified(250, of('b', { ready: false }))],
  ],
  [
    'unknown: pod ns/a on node-1 was disrupted from outside',
    [going(110, 'a', { disruptedBy: 'PreemptionByScheduler' }), going(111, 'b'), DONE],
  ],
  ['unknown: only 1 of the pods', [going(50, 'a'), going(50, 'b'), DONE, synced(300)]],
  ['held: at least 2 of 3', [DONE, gap([210, 250], OUR_PODS), deleted([210, 250], of('a')), synced(300)]],
  [
    'unknown: the pods changed',
    [going(110, 'a'), DONE, gap([210, 250], OUR_PODS), listed([210, 250], of('b', { readySince: 't1' })), synced(300)],
  ],
  ['unknown: the pods were not seen', [DONE]],
  ['unknown: the run did not get that far', [synced(300)]],
])('stays-available is %s', ([expected, entries]) => {
  expect(verdictOf(staysAvailable(web, { minimum: 2, from: deed }), entries)).toContain(expected);
});

test.for([
  ['held: 3 pods were Ready again after 300 ms', [going(110, 'a'), DONE, synced(210), added(500, of('d'))]],
  // The deletion is heard of only after the deed has ended.
  ['violated: fewer than 3 pods were Ready', [DONE, going(205, 'a'), synced(201), synced(1300)]],
  ['violated: fewer than 3', [going(110, 'a'), added(150, of('d')), DONE, going(205, 'b'), synced(201), synced(1300)]],
  [
    'ns/d on node-1 is Running but not Ready',
    [going(110, 'a'), DONE, added(220, of('d', { ready: false })), synced(1300)],
  ],
  ['unknown: 3 pods were Ready again, but', [going(110, 'a'), DONE, synced(210), added(1500, of('d'))]],
  ['unknown: none of the pods was disrupted', [DONE, deleted(220, pod('other')), synced(1300)]],
])('recovers is %s', ([expected, entries]) => {
  expect(verdictOf(recovers(web, { after: deed, within: 1000 }), entries)).toContain(expected);
});

const pending = (status, node = 'node-1') =>
  added(220, { ...of('d', { node }), status: { phase: 'Pending', ...status } });
const waiting = (reason, node) => pending({ containerStatuses: [{ state: { waiting: { reason } } }] }, node);
const refused = reading(1250, CREATION_FAILURES, 'pods', 'exceeded quota');

test.for([
  ['unknown: the test image could not be pulled', [waiting('ImagePullBackOff')]],
  [
    'unknown: the test pod could not be scheduled',
    [pending({ conditions: [{ type: 'PodScheduled', reason: 'Unschedulable' }] })],
  ],
  ['unknown: a test pod could not be created (exceeded quota)', [refused]],
  ['unknown: node node-2 had not run the test image', [waiting('ContainerCreating', 'node-2')]],
  ['violated', [waiting('ContainerCreating')]],
  ['violated', [waiting('CrashLoopBackOff'), refused]],
  ['violated', [waiting('ImagePullBackOff'), modified(230, of('b', { ready: false }))]],
  ['violated', [reading(1250, CREATION_FAILURES, 'pods', null)]],
])('a missed recovery is %s (%#)', ([expected, entries]) => {
  const all = [going(110, 'a'), DONE, synced(210), ...entries, synced(1300)];
  expect(verdictOf(recovers(web, { after: deed, within: 1000 }), all)).toContain(expected);
});

test("in an upgrade, other people's evictions excuse no loss of availability", () => {
  const evicted = ['a', 'b'].map((name) => going(150, name, { disruptedBy: 'EvictionByEvictionAPI' }));
  const invariant = staysAvailable(web, { minimum: 2, from: BEFORE_UPGRADE });
  expect(verdictOf(invariant, [mark(100, BEFORE_UPGRADE.name), ...evicted])).toContain('violated');
});

test('an upgrade is a disruption though it costs no pod its readiness', () => {
  const entries = [mark(200, UPGRADED.name, []), synced(210)];
  expect(verdictOf(recovers(web, { after: UPGRADED, within: 1000 }), entries)).toContain('held');
});

test.for([
  ['held: 1 pod kept running and Ready', [DONE, synced(300)]],
  ['violated: pod ns/a on node-1 had a container restarted', [modified(150, of('a', { restarts: 1 })), DONE]],
])('pods-survive is %s', ([expected, entries]) => {
  expect(verdictOf(podsSurvive(pods, { from: deed }), [mark(3, pods.name, [target('a')]), ...entries])).toContain(
    expected,
  );
});
