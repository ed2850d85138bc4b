import { describe, expect, it } from 'vitest';
import { DEPLOYMENTS } from '../../lib/kubernetes/objects/kinds.ts';
import { judgeRollouts, judgeRolloutsBetween } from '../../lib/scenarios/workload-upgrade/rollout-invariants.ts';
import { watchOf } from '../../lib/timeline/entries.ts';
import { timelineOf } from '../../lib/timeline/timeline.ts';
import { controller, podOf } from '../support/controllers.ts';
import { added, deleted, gap, listed, modified, synced } from '../support/timelines.ts';

const ALL = watchOf('all', DEPLOYMENTS);
const told = (judgement) => `${judgement.verdict}: ${judgement.message ?? judgement.findings[0].message}`;
const between = (before, after) => told(judgeRolloutsBetween(before, after, 9));
const through = (start, changes, end = [synced(99, [ALL])]) => {
  const entries = [...start.map((object) => listed(0, object, ALL)), synced(0, [ALL]), ...changes, ...end];
  return told(judgeRollouts(timelineOf(entries), { watches: [ALL], since: 1 }));
};

describe.each(['StatefulSet', 'Deployment', 'DaemonSet'])('a %s', (kind) => {
  const set = (more = {}) => controller(kind, more);
  const [old, next] = [podOf(kind, 'a'), podOf(kind, 'b')];

  it('violates the guarantee when its pods change revision, whatever became of the digest', () => {
    const expected = /^violated: \w+ ns\/app was rolled out though nobody changed its template: .* revision a to b$/;
    expect(between([set(), old], [set(), next])).toMatch(expected);
    expect(between([set(), old], [set({ digest: 'defaulted' }), next])).toMatch(expected);
    expect(through([set(), old], [gap([2, 5], ALL), deleted([2, 5], old, ALL), listed(5, next, ALL)])).toMatch(
      expected,
    );
  });

  it('is not excused by scaling', () => {
    expect(between([set(), old], [set({ generation: 4, replicas: 3 }), next])).toMatch(/^violated/);
  });

  it('may have a pod moved, or its template written differently', () => {
    const moved = podOf(kind, 'a', { uid: 'moved', node: 'node-2' });
    expect(between([set(), old], [set({ digest: 'defaulted' }), moved])).toMatch(/^held/);
  });

  it('may roll out once for each change of its template', () => {
    const changed = set({ generation: 2, digest: 'new' });
    expect(between([set(), old], [changed, next])).toMatch(/^held/);
    const asked = [deleted(2, old, ALL), added(3, next, ALL), modified(4, changed, ALL)];
    expect(through([set(), old], asked)).toMatch(/^held/);
    const again = [deleted(5, next, ALL), added(6, podOf(kind, 'c'), ALL)];
    expect(through([set(), old], [...asked, ...again])).toMatch(/^violated.*more often than its template was changed/);
  });

  it('may finish a rollout that was asked for before the start, or be made anew', () => {
    expect(between([set({ generation: 2, observed: 1 }), old], [set({ generation: 2 }), next])).toMatch(/^held/);
    expect(between([set(), old], [set({ uid: 'another' }), next])).toMatch(/^held/);
    expect(through([], [added(2, set(), ALL), added(3, old, ALL)])).toMatch(/^held/);
  });

  it('may be changed and changed back unseen', () => {
    const back = podOf(kind, 'a', { uid: 'back' });
    const changes = [deleted(2, old, ALL), added(3, next, ALL), deleted(4, next, ALL), added(5, back, ALL)];
    expect(through([set(), old], [...changes, listed(6, set({ generation: 3 }), ALL)])).toMatch(/^held/);
    expect(through([set(), old], changes)).toMatch(/^violated/);
  });

  it('is unknown when scaling and a new digest came together unseen, unless the image tells', () => {
    const both = set({ generation: 2, replicas: 3, digest: 'new' });
    expect(between([set(), old], [both, next])).toMatch(/^unknown: .* scaled and rolled out unseen/);
    expect(between([set(), old], [both, podOf(kind, 'b', { image: 'v2' })])).toMatch(/^held/);
    expect(through([set(), old], [modified(2, both, ALL), deleted(3, old, ALL), added(4, next, ALL)])).toMatch(/^held/);
  });

  it('is unknown without a list afterwards', () => {
    expect(through([set(), old], [], [])).toMatch(/^unknown/);
  });
});

it('lets an evicted StatefulSet pod come back with another revision', () => {
  const [set, evicted] = [
    controller('StatefulSet'),
    podOf('StatefulSet', 'a', { disruptedBy: 'EvictionByEvictionAPI' }),
  ];
  const changes = [deleted(2, evicted, ALL), added(3, podOf('StatefulSet', 'b'), ALL)];
  expect(through([set, podOf('StatefulSet', 'a')], changes)).toMatch(/^held/);
});

it('lets a DaemonSet give a new hash to pods on new or restarted nodes, and beside old pods that it keeps', () => {
  const [set, old, next] = [controller('DaemonSet'), podOf('DaemonSet', 'a'), podOf('DaemonSet', 'b')];
  const node = (bootID) => ({ kind: 'Node', metadata: { name: 'node-1', uid: 'n' }, status: { nodeInfo: { bootID } } });
  const other = podOf('DaemonSet', 'a', { uid: 'other', node: 'node-2' });
  expect(between([set, old], [set, podOf('DaemonSet', 'b', { node: 'node-2' })])).toMatch(/^held/);
  expect(between([set, old, node(1)], [set, next, node(2)])).toMatch(/^held/);
  expect(between([set, old, node(1)], [set, next, node(1)])).toMatch(/^violated/);
  expect(between([set, old, other], [set, next, other])).toMatch(/^held/);
});

it('finds the one rollout among 5,000 workloads', () => {
  const all = (revisionOf) =>
    Array.from({ length: 5000 }, (_, index) => [
      controller('Deployment', { name: `app-${index}` }),
      podOf('Deployment', revisionOf(index), { owner: `app-${index}` }),
    ]).flat();
  const { findings } = judgeRolloutsBetween(
    all(() => 'a'),
    all((index) => (index === 77 ? 'b' : 'a')),
    9,
  );
  expect(findings).toMatchObject([{ message: expect.stringContaining('Deployment ns/app-77 was'), at: 9 }]);
});
