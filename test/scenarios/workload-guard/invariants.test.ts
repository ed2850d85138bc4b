import { setImmediate } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { ALL_NODES } from '../../../lib/engine/judging/node-record.ts';
import { resolveParams } from '../../../lib/engine/trial/params.ts';
import { prune } from '../../../lib/kubernetes/objects/prune.ts';
import { SILENT_NODES } from '../../../lib/scenarios/workload-guard/record.ts';
import { workloadGuard } from '../../../lib/scenarios/workload-guard/scenario.ts';
import { recordWorkloads } from '../../../lib/scenarios/workload-guard/steps.ts';
import { controller, podOf } from '../../support/controllers.ts';
import { budget, due, gapIn, guarded, namespace, over, service, started } from '../../support/guarded.ts';
import * as plain from '../../support/timelines.ts';

const [added, modified, deleted, listed] = [plain.added, plain.modified, plain.deleted, plain.listed].map(guarded);
const [BUDGET, AVAILABLE, ROLLOUT, CRASHES, READY] = workloadGuard.invariants({}).map(({ id }) => id);
const s = (seconds) => seconds * 1000;

const app = (more = {}) => controller('Deployment', { replicas: 3, ...more });
const web = (uid, { revision = 'a', ...more } = {}) =>
  podOf('Deployment', revision, { uid, labels: { app: more.owner ?? 'app' }, ...more });
const down = (uid, more = {}) => web(uid, { ready: false, ...more });
const leaving = (uid, more = {}) => web(uid, { terminating: true, ...more });
/** Its template was changed, and no pod is of the new one yet. */
function edited(maxUnavailable, more = {}) {
  const { spec, status, ...rest } = app({ generation: 2, digest: 'new', ...more });
  const strategy = { type: 'RollingUpdate', rollingUpdate: { maxUnavailable, maxSurge: '25%' } };
  return { ...rest, spec: { ...spec, strategy }, status: { ...status, updatedReplicas: 0 } };
}
const THREE = [app(), budget(2), web('a'), web('b'), web('c')];
const OTHER = [controller('Deployment', { name: 'other' }), web('o', { owner: 'other' })];

function inState(pod, state, list = 'containerStatuses') {
  const [main] = pod.status.containerStatuses;
  return { ...pod, status: { ...pod.status, [list]: [{ ...main, state }] } };
}
const backingOff = (pod, list) => inState(pod, { waiting: { reason: 'CrashLoopBackOff' } }, list);
const ownedBy = (kind, name, more = {}) => {
  const pod = plain.pod(name, { labels: { app: 'app' }, ...more });
  return { ...pod, metadata: { ...pod.metadata, ownerReferences: [{ kind, name: 'owner', controller: true }] } };
};

/** The last wait for ready pods is from 100 s to 160 s, which is its deadline. */
function judge(objects, changes, { params = {}, selector = '', last = [] } = {}) {
  const entries = [...started(objects, selector), ...changes, due(s(100)), ...last, ...over(s(160))];
  return plain.judge(workloadGuard, entries, { params: { deadline: s(60), ...params } });
}
const broken = ({ invariants }) =>
  Object.fromEntries(invariants.flatMap(({ id, verdict }) => (verdict === 'held' ? [] : [[id, verdict]])));

const twoDown = (from, to) => [
  modified(from, down('a')),
  modified(from, down('b')),
  modified(to, web('a')),
  modified(to, web('b')),
];

describe('availability', () => {
  test('a dip of 20 ms under the budget is a violation', () => {
    const outcome = judge(THREE, twoDown(s(10), s(10) + 20));
    expect(broken(outcome)).toEqual({ [BUDGET]: 'violated' });
    expect(outcome.of(BUDGET)).toMatchObject({
      message:
        'Deployment ns/app: PodDisruptionBudget app needs 2 healthy pods and had 1 for 20 ms, after pod b on node-1 stopped being Ready',
      seen: [{ at: s(10) }],
    });
  });

  test.for([
    [s(10) + 20, {}],
    [s(12), { [BUDGET]: 'violated' }],
    [[s(10), s(12)], { [BUDGET]: 'unknown' }],
  ])('with a grace of 1 s, a dip from 10 s to %j ms gives %j', ([end, expected]) => {
    expect(broken(judge(THREE, twoDown(s(10), end), { params: { grace: s(1) } }))).toEqual(expected);
  });

  test('a total outage counts, though the budget then expects no pod', () => {
    const changes = [
      ...['a', 'b', 'c'].map((uid) => deleted(s(10), web(uid, { disruptedBy: 'DeletionByPodGC' }))),
      modified(s(10), budget(0, { expectedPods: 0 })),
    ];
    expect(judge(THREE, changes).of(BUDGET).message).toMatch(
      /had 0 for 2.5 min, until the recording ended, .* was lost with its node/,
    );
  });

  test('while it scales up, it is held to the floor that it had met', () => {
    const scaled = [modified(s(5), app({ replicas: 9, generation: 2 })), modified(s(5), budget(8))];
    expect(broken(judge(THREE, [...scaled, modified(s(10), down('a')), modified(s(11), web('a'))]))).toEqual({});
    expect(broken(judge(THREE, [...scaled, ...twoDown(s(10), s(11))]))).toEqual({ [BUDGET]: 'violated' });
  });

  test("a budget's pods outside the selector count as they were", () => {
    const objects = [app(), budget(4, { currentHealthy: 5, expectedPods: 5 }), web('a'), web('b'), web('c')];
    const one = [modified(s(10), down('a')), modified(s(11), web('a'))];
    expect(broken(judge(objects, one, { selector: 'x' }))).toEqual({});
    expect(broken(judge(objects, twoDown(s(10), s(11)), { selector: 'x' }))).toEqual({ [BUDGET]: 'violated' });
  });

  test('a budget is found by expressions too, and binds nobody once it is deleted', () => {
    const byExpression = budget(2, { selector: { matchExpressions: [{ key: 'app', operator: 'Exists' }] } });
    const objects = [...THREE.filter(({ kind }) => kind !== byExpression.kind), byExpression];
    expect(broken(judge(objects, twoDown(s(10), s(11))))).toEqual({ [BUDGET]: 'violated' });
    expect(broken(judge(objects, [deleted(s(5), byExpression), ...twoDown(s(10), s(11))]))).toEqual({});
  });

  test.for([
    [undefined, { [BUDGET]: 'unknown', [READY]: 'unknown' }],
    ['EvictionByEvictionAPI', { [BUDGET]: 'violated', [READY]: 'violated' }],
  ])('under an operator, pods deleted with the reason %s give %j', ([disruptedBy, expected]) => {
    const objects = [budget(2), ownedBy('Kafka', 'a'), ownedBy('Kafka', 'b')];
    expect(broken(judge(objects, [deleted(s(10), ownedBy('Kafka', 'a', { disruptedBy }))]))).toEqual(expected);
  });
});

describe('with no budget that binds', () => {
  const all = (time, state) => ['a', 'b', 'c'].map((uid) => modified(time, state(uid)));
  const OUTAGE = [...all(s(10), down), ...all(s(20), web)];
  const REPLICAS = [app(), web('a'), web('b'), web('c')];
  const SINGLE = [app({ replicas: 1 }), web('a')];
  const EVICTED = [deleted(s(10), web('a', { disruptedBy: 'EvictionByEvictionAPI' })), added(s(35), web('b'))];
  const annotated = (object, value) => ({
    ...object,
    metadata: { ...object.metadata, annotations: { 'seatrial.dev/max-downtime': value } },
  });

  test('replicas must keep one ready pod, and the budget invariant is left out', () => {
    const outcome = judge(REPLICAS, OUTAGE);
    expect(outcome.reason).toBe(
      'stays-available: Deployment ns/app: had no ready pod for 10 s, after pod c on node-1 stopped being Ready',
    );
    expect(outcome.remedy).toContain('kubectl -n ns describe pod c');
    expect(outcome.of(BUDGET)).toBeUndefined();
    expect(judge(REPLICAS, twoDown(s(10), s(20))).verdict).toBe('passed');
  });

  test('a budget that selects nothing is named', () => {
    const { findings } = judge([...REPLICAS, budget(0, { app: 'wbe', expectedPods: 0 })], OUTAGE).of(AVAILABLE);
    expect(findings).toMatchObject([
      { kind: 'Deployment', namespace: 'ns', name: 'app', message: expect.stringMatching(/wbe selects no pod$/) },
    ]);
  });

  test('a single replica may be down only if no Service selects it', () => {
    expect(judge([...SINGLE, service()], EVICTED).reason).toContain(
      'no ready pod for 25 s, after pod a on node-1 was evicted',
    );
    expect(judge([...SINGLE, service('other')], EVICTED).verdict).toBe('passed');
  });

  test.for([
    ['30s', 'passed', ''],
    ['20s', 'failed', 'over its seatrial.dev/max-downtime of 20 s'],
    ['30', 'failed', '"30" is not a duration with a unit'],
  ])('with a max-downtime of %s, an outage of 25 s is %s', ([value, verdict, reason]) => {
    const expected = { verdict, reason: expect.stringContaining(reason) };
    expect(judge([annotated(SINGLE[0], value), web('a'), service()], EVICTED)).toMatchObject(expected);
    expect(judge([...SINGLE, service(), annotated(namespace(), value)], EVICTED)).toMatchObject(expected);
  });

  test('an annotation that is added afterwards accepts nothing', () => {
    const late = modified(s(40), annotated(SINGLE[0], '1h'));
    expect(judge([...SINGLE, service()], [...EVICTED, late]).verdict).toBe('failed');
  });

  test('a budget that other workloads keep does not hide that this one is down', () => {
    const shared = budget(1, { selector: { matchExpressions: [{ key: 'app', operator: 'Exists' }] } });
    expect(broken(judge([...REPLICAS, ...OTHER, shared], OUTAGE))).toEqual({ [AVAILABLE]: 'violated' });
  });

  test('changes that a stall held back give no length', () => {
    const stalled = [...all([s(9), s(25)], down), ...all([s(9), s(25)], web)];
    expect(judge(REPLICAS, stalled, { params: { grace: s(5) } })).toMatchObject({
      verdict: 'inconclusive',
      reason: expect.stringContaining('no ready pod for up to 16 s'),
    });
  });

  test('a guarded namespace that is deleted is inconclusive, though its pods go before their controller', () => {
    const changes = [
      modified(s(5), namespace({ deletionTimestamp: 'now' })),
      ...all(s(10), leaving),
      deleted(s(45), app()),
    ];
    expect(judge(REPLICAS, changes).reason).toBe('stays-available: the guarded namespace ns was deleted');
  });
});

describe('across a gap', () => {
  const GAP = [s(10), s(20)];
  const across = (...changes) => broken(judge(THREE, [gapIn('Pod', GAP), ...changes]));
  const again = (uid) => listed(GAP, web(uid, { readySince: 't1' }));

  test('pods that stayed Ready prove the budget', () => {
    expect(across(deleted(GAP, web('a')), listed(GAP, web('b')), listed(GAP, web('d')))).toEqual({});
  });
  test('too many that were replaced, or Ready anew, leave it unknown', () => {
    const replaced = [deleted(GAP, web('a')), deleted(GAP, web('b')), listed(GAP, web('d')), listed(GAP, web('e'))];
    expect(across(...replaced)).toEqual({ [BUDGET]: 'unknown' });
    expect(across(again('a'), again('b'))).toEqual({ [BUDGET]: 'unknown' });
  });
  test('a list that shows too few is a violation', () => {
    const back = [modified(s(30), web('a')), modified(s(30), web('b'))];
    expect(across(listed(GAP, down('a')), listed(GAP, down('b')), ...back)).toEqual({ [BUDGET]: 'violated' });
  });
  test('restart counts show a crash loop', () => {
    expect(across(listed(GAP, web('a', { restarts: 3 })))).toEqual({ [CRASHES]: 'violated' });
  });
  test('a whole rollout may hide an outage', () => {
    const changes = [
      ...['a', 'b', 'c'].map((uid) => deleted(GAP, web(uid))),
      ...['d', 'e', 'f'].map((uid) => listed(GAP, web(uid, { revision: 'b' }))),
      gapIn('Deployment', GAP),
      listed(GAP, app({ generation: 2, digest: 'new' })),
    ];
    expect(across(...changes)).toEqual({ [BUDGET]: 'unknown' });
  });
  test('a StatefulSet that the upgrade rolled out is a violation, though the server writes its template anew', () => {
    const objects = [controller('StatefulSet'), podOf('StatefulSet', 'a')];
    const changes = [
      gapIn('StatefulSet', GAP),
      listed(GAP, controller('StatefulSet', { digest: 'rewritten' })),
      gapIn('Pod', GAP),
      deleted(GAP, podOf('StatefulSet', 'a')),
      listed(GAP, podOf('StatefulSet', 'b')),
    ];
    expect(broken(judge(objects, changes))).toEqual({ [ROLLOUT]: 'violated' });
    expect(broken(judge(objects, changes.slice(0, 3)))).toEqual({});
  });
});

describe('crash loops', () => {
  test.for(['containerStatuses', 'initContainerStatuses'])('CrashLoopBackOff among the %s is one', (list) => {
    const changes = [modified(s(10), backingOff(down('a', { restarts: 1 }), list)), modified(s(30), web('a'))];
    expect(judge(THREE, changes).of(CRASHES).message).toBe(
      'Deployment ns/app: container main of pod a on node-1 went into CrashLoopBackOff after 1 restart',
    );
  });
  test('only the restarts since the start count', () => {
    const objects = [app({ replicas: 1 }), web('a', { restarts: 40 })];
    const after = (restarts) => broken(judge(objects, [modified(s(10), web('a', { restarts }))]));
    expect([after(42), after(43)]).toEqual([{}, { [CRASHES]: 'violated' }]);
  });
});

describe('ready afterwards', () => {
  test('a pod that stays unready is a violation, with its state', () => {
    const outcome = judge(THREE, [modified(s(10), down('a'))]);
    expect(broken(outcome)).toEqual({ [READY]: 'violated' });
    expect(outcome.of(READY).message).toMatch(
      /^Deployment ns\/app: had 2 of 3 pods ready at the end, after 60 s; pod a on node-1 was Running but not Ready$/,
    );
  });
  test('so is one that is never created', () => {
    expect(judge(OTHER, [deleted(s(10), OTHER[1])]).of(READY).message).toContain('nothing created the missing pods');
  });
  test('one that is back in time is timed', () => {
    const outcome = judge(THREE, [modified(s(10), down('a'))], { last: [modified(s(130), web('a'))] });
    expect(outcome).toMatchObject({ verdict: 'passed', timings: { [READY]: s(30) } });
  });
  test('a miss between two disruptions counts, though all is well at the end', () => {
    const between = [due(s(20), 'before next'), ...over(s(80), 'before next')];
    const outcome = judge(THREE, [modified(s(10), down('a')), ...between, modified(s(90), web('a'))]);
    expect(outcome.reason).toContain('had 2 of 3 pods ready before next');
  });
  test('a workload that was whole in time, and fell short just before the look, is unknown', () => {
    const outcome = judge(THREE, [], { last: [deleted(s(159), web('a'))] });
    expect(broken(outcome)).toEqual({ [READY]: 'unknown' });
    expect(outcome.of(READY).message).toContain('had been short of pods for only 1');
  });
  test("an operator's pods that were all evicted and never replaced are no pass", () => {
    const evicted = deleted(s(10), ownedBy('Rollout', 'a', { disruptedBy: 'EvictionByEvictionAPI' }));
    const objects = [...OTHER, ownedBy('Rollout', 'a')];
    expect(judge(objects, [evicted]).reason).toContain('Rollout ns/owner: had 0 of 1 pod ready');
    expect(broken(judge(objects, [evicted, added(s(12), ownedBy('Rollout', 'b'))]))).toEqual({});
  });
  test('a rollout that is stuck is a violation, and one that is making progress is unknown', () => {
    const changes = [modified(s(10), edited(2)), deleted(s(10), web('a')), deleted(s(10), web('b'))];
    expect(broken(judge(THREE, changes))).toEqual({ [READY]: 'violated' });
    const last = [added(s(110), web('d', { revision: 'b' }))];
    expect(broken(judge(THREE, changes, { last }))).toEqual({ [READY]: 'unknown' });
  });
});

describe('what a count of ready pods hides', () => {
  const ONE = [app({ replicas: 1 }), service(), web('a')];
  const withMetadata = (object, more) => ({ ...object, metadata: { ...object.metadata, ...more } });
  const relabelled = (labels) => {
    const pod = withMetadata(web('a'), { labels });
    return [modified(s(10), pod), modified(s(11), withMetadata(pod, { ownerReferences: [] })), added(s(35), web('b'))];
  };

  test('a pod that is relabelled out of its workload no longer counts for it', () => {
    expect(judge(ONE, relabelled({ app: 'debug' })).of(AVAILABLE).message).toContain(
      "had no ready pod for 25 s, after pod a on node-1 was relabelled out of its controller's selector",
    );
    expect(broken(judge(ONE, relabelled({ app: 'app' })))).toEqual({});
  });

  test('a deletion that orphans the pods explains none of their going', () => {
    const orphaning = withMetadata(ONE[0], { deletionTimestamp: 't', finalizers: ['orphan'] });
    const again = withMetadata(ONE[0], { uid: 'again' });
    const recreated = [modified(s(5), orphaning), deleted(s(6), withMetadata(orphaning, { finalizers: [] }))];
    expect(broken(judge(ONE, [...recreated, added(s(20), again)]))).toEqual({});
    const outcome = judge(ONE, [...recreated, deleted(s(10), web('a')), added(s(20), again), added(s(35), web('b'))]);
    expect(broken(outcome)).toEqual({ [AVAILABLE]: 'violated' });
    expect(outcome.remedy).toContain('Run two or more replicas');
  });

  test('a Service that is left with no pod is a violation, and one that moved to other pods is not', () => {
    const selecting = (name) => [modified(s(10), { ...service(), spec: { selector: { app: name } } })];
    expect(judge([...ONE, ...OTHER], selecting('typo')).of(READY).message).toBe(
      'Deployment ns/app: Service app selected its pods at the start, and no pod at all at the end',
    );
    expect(broken(judge([...ONE, ...OTHER], selecting('other')))).toEqual({});
  });

  test('a DaemonSet that fits none of its nodes any more is no pass, unless they are gone', () => {
    const [set, pod] = [controller('DaemonSet'), podOf('DaemonSet', 'a', { uid: 'd' })];
    const fitting = (count) => ({ ...set, status: { ...set.status, desiredNumberScheduled: count } });
    const node = { kind: 'Node', metadata: { name: 'node-1', uid: 'node-1' } };
    const changes = [modified(s(10), fitting(0)), deleted(s(10), pod)];
    const objects = [fitting(1), pod, ...OTHER];
    expect(judge(objects, [plain.listed(1, node, ALL_NODES), ...changes]).of(READY).message).toContain(
      'was scheduled on no node',
    );
    expect(broken(judge(objects, changes))).toEqual({});
  });

  test('pods on a node that has fallen silent prove nothing', () => {
    const last = [plain.reading(s(150), SILENT_NODES, 'at the end', ['node-1'])];
    expect(broken(judge(ONE, [], { last }))).toEqual({ [READY]: 'unknown' });
  });

  test('a Ready pod that had crashed before the start is judged, unless it goes on crashing', () => {
    const crashed = (restarts, more = {}) =>
      inState(web('a', { restarts, ...more }), { running: { startedAt: new Date(-s(5)).toISOString() } });
    const objects = [app({ replicas: 1 }), service(), crashed(2), ...OTHER];
    const evicted = [deleted(s(10), crashed(2, { disruptedBy: 'EvictionByEvictionAPI' })), added(s(35), web('b'))];
    expect(broken(judge(objects, evicted))).toEqual({ [AVAILABLE]: 'violated' });
    expect(broken(judge(objects, [modified(s(10), crashed(3, { ready: false }))]))).toEqual({});
  });

  test('a new pod that backs off before it first becomes Ready, and then stays so, is in no crash loop', () => {
    const starting = [added(s(10), backingOff(down('d', { restarts: 1 }))), modified(s(30), web('d', { restarts: 2 }))];
    expect(broken(judge(THREE, starting))).toEqual({});
    const relapse = modified(s(40), down('d', { restarts: 2 }));
    expect(broken(judge(THREE, [...starting, relapse]))).toEqual({ [CRASHES]: 'violated' });
  });
});

describe('what is no violation', () => {
  const redeployed = [
    ...['a', 'b', 'c'].map((uid) => modified(s(10), leaving(uid))),
    modified(s(10) + 50, app({ generation: 2, observed: 1, digest: 'new' })),
    modified(s(11), app({ generation: 2, digest: 'new', ready: 0 })),
    ...['d', 'e', 'f'].map((uid) => added(s(20), web(uid, { revision: 'b' }))),
    modified(s(20), app({ generation: 2, digest: 'new' })),
  ];
  const job = (more) => ownedBy('Job', 'job', more);
  const justCrashed = inState(web('a', { restarts: 2 }), { running: { startedAt: new Date(0).toISOString() } });

  test.for([
    [
      'a drain within the budget',
      THREE,
      [deleted(s(10), web('a')), added(s(12), web('d')), deleted(s(14), web('b')), added(s(16), web('e'))],
    ],
    [
      'scaling down under the budget',
      THREE,
      [deleted(s(10), web('a')), deleted(s(10), web('b')), modified(s(11), app({ replicas: 1, generation: 2 }))],
    ],
    [
      'scaling up, with no room',
      THREE,
      [modified(s(10), app({ replicas: 4, generation: 2 })), added(s(10), down('d'))],
    ],
    ['a deliberate deployment that stops every pod', THREE, redeployed],
    [
      'a deleted workload',
      [...THREE, ...OTHER],
      [deleted(s(10), app()), ...['a', 'b', 'c'].map((uid) => modified(s(10), leaving(uid)))],
    ],
    [
      'a Job that retries and finishes',
      [...OTHER, budget(1), job()],
      [modified(s(5), backingOff(job({ ready: false }))), modified(s(10), job({ ready: false, phase: 'Succeeded' }))],
    ],
    ['a new bare pod that never starts', THREE, [added(s(10), plain.pod('debug', { ready: false }))]],
    [
      'the crashes of a pod that was failing from the start',
      [...OTHER, app({ ready: 2 }), budget(2), web('a'), web('b'), down('c')],
      [modified(s(5), web('c')), modified(s(10), backingOff(down('c')))],
    ],
    [
      'a scale-down that keeps a pod which was failing at the start and has recovered',
      [app({ ready: 2 }), web('a'), web('b'), down('c')],
      [modified(s(5), web('c')), modified(s(20), app({ replicas: 2, generation: 2 })), deleted(s(20), web('a'))],
    ],
    [
      'a workload between two crashes at the start',
      [...OTHER, app({ replicas: 1 }), budget(1), justCrashed],
      [modified(s(5), down('a', { restarts: 2 })), modified(s(10), backingOff(down('a', { restarts: 2 })))],
    ],
  ])('%s', ([, objects, changes]) => {
    expect(judge(objects, changes)).toMatchObject({ verdict: 'passed', reason: '' });
  });

  test('a deployment that takes its pods out of the selector', () => {
    const outOfSight = redeployed.filter(({ change }) => change !== 'added');
    const outcome = judge([...THREE, ...OTHER], outOfSight, { selector: 'version=1' });
    expect(broken(outcome)).toEqual({});
    expect(outcome.of(READY).unjudged).toMatchObject([
      { name: 'app', message: expect.stringContaining('not match the selector') },
    ]);
  });
  test("a pod that goes on crashing excuses its own workload's crashes, and nothing else", () => {
    const evicted = ['b', 'c'].map((uid) => deleted(s(10), web(uid, { disruptedBy: 'DeletionByTaintManager' })));
    const changes = [...evicted, modified(s(20), web('a', { restarts: 9 }))];
    expect(broken(judge([app(), budget(2), justCrashed, web('b'), web('c')], changes))).toEqual({
      [BUDGET]: 'violated',
      [READY]: 'violated',
    });
  });
  test.for([
    [{ paused: true }, 0],
    [{ updateStrategy: { type: 'OnDelete' } }, 0],
    [{ updateStrategy: { rollingUpdate: { partition: 2 } } }, 1],
  ])('an edit that %j holds back excuses no outage', ([spec, updatedReplicas]) => {
    const edited = app({ generation: 2, digest: 'new' });
    const held = { ...edited, spec: { ...edited.spec, ...spec }, status: { ...edited.status, updatedReplicas } };
    expect(broken(judge(THREE, [modified(s(2), held), ...twoDown(s(10), s(70))]))).toEqual({ [BUDGET]: 'violated' });
  });
  test('a deployment under way excuses no pod that was disrupted', () => {
    const lost = ['a', 'b'].map((uid) => deleted(s(10), web(uid, { disruptedBy: 'DeletionByTaintManager' })));
    const changes = [modified(s(2), app({ generation: 2, observed: 1, digest: 'new' })), ...lost];
    expect(judge(THREE, changes).of(BUDGET).verdict).toBe('violated');
  });
  test('the excuse ends with the deployment', () => {
    const lost = ['d', 'e'].map((uid) => modified(s(21), down(uid, { revision: 'b' })));
    expect(judge(THREE, [...redeployed, ...lost]).of(BUDGET).verdict).toBe('violated');
  });
  test('scaling excuses only the pods that it removes', () => {
    const changes = [
      modified(s(10), app({ replicas: 2, generation: 2 })),
      deleted(s(10), web('a')),
      deleted(s(10), web('b')),
    ];
    expect(judge(THREE, changes).of(BUDGET).verdict).toBe('violated');
  });
});

test.for([
  [[], 'no workload is in scope'],
  [[app({ ready: 0 }), down('a')], 'no workload in scope had a ready pod'],
])('with nothing to guard, nothing holds (%#)', ([objects, message]) => {
  expect(judge(objects, []).invariants).toMatchObject(Array(5).fill({ verdict: 'unknown', message }));
});

test.for([
  ['namespaces', 'shop,,db'],
  ['namespaces', '../secrets'],
  ['selector', 'app in web'],
])('%s=%s is refused', ([name, value]) => {
  expect(() => resolveParams('guard', workloadGuard.params, { [name]: value })).toThrow(`guard.${name} must be`);
});

test("what could quote someone's pod is not recorded", () => {
  const waiting = (reason) => prune('Pod', inState(web('a'), { waiting: { reason, message: 'quoted' } }));
  const refused = {
    ...app(),
    spec: { template: {} },
    status: { conditions: [{ type: 'ReplicaFailure', message: 'quoted' }] },
  };
  expect(JSON.stringify([waiting('RunContainerError'), prune('Deployment', refused)])).not.toContain('quoted');
  expect(JSON.stringify(waiting('ErrImagePull'))).toContain('quoted');
});

test('when one watch is refused, no other begins after the step has ended', async () => {
  let underWay = 0;
  const run = {
    cluster: { get: async () => ({}) },
    remember: async (_mark, choose) => ({ value: await choose() }),
    async watch({ id }) {
      if (id === 'guarded-pods-in-a') throw new Error('refused');
      underWay += 1;
      await setImmediate();
      underWay -= 1;
    },
  };
  await expect(recordWorkloads(run, { namespaces: 'a,b,c', selector: '' })).rejects.toThrow('refused');
  expect(underWay).toBe(0);
});
