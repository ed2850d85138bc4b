import { describe, expect, test } from 'vitest';
import { judgePodSurvives, OUR_PODS } from '../../lib/engine/judging/pods.ts';
import { RUNNING_PODS } from '../../lib/scenarios/kubelet-pod-cleanup/invariants.ts';
import { kubeletPodCleanup } from '../../lib/scenarios/kubelet-pod-cleanup/scenario.ts';
import { timelineOf } from '../../lib/timeline/timeline.ts';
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
} from '../support/timelines.ts';

describe('kubelet-pod-cleanup', () => {
  const lists = (at, ...names) =>
    reading([at - 10, at], RUNNING_PODS, 'node-1', { uids: names.map((name) => `uid-${name}`) });
  const silent = (at) => reading([at - 10, at], RUNNING_PODS, 'node-1', { error: 'no answer' });
  const story = (...rest) => [
    added(0, pod('a')),
    mark(500, 'pods', [target('a')]),
    mark([40_000, 40_100], 'delete-controllers'),
    ...rest,
    synced(200_000),
  ];
  const judged = (...rest) => judge(kubeletPodCleanup, story(...rest));
  const goes = deleted(43_000, pod('a'));

  test('passes when the kubelet lists the pod and then does not, timed from the delete request', () => {
    const { verdict, timings, of } = judged(lists(600, 'a'), lists(41_000, 'a'), lists(42_000), goes);
    expect([verdict, timings]).toEqual([
      'passed',
      { 'pods-reach-runtime': 100, 'pods-leave-runtime': 2000, 'pods-leave-api': 3000 },
    ]);
    expect(of('pods-leave-runtime').measured).toEqual({ 'node-1': 2000 });
  });

  test('a kubelet that never lists the pod violates one invariant, and its empty list proves nothing for the other', () => {
    const { of } = judged(lists(600), lists(31_000), lists(42_000), goes);
    expect(of('pods-reach-runtime')).toMatchObject({
      verdict: 'violated',
      message: 'the kubelet of node-1 did not list a 30.5 s after they were Ready',
    });
    expect(of('pods-leave-runtime').verdict).toBe('unknown');
  });

  test('a kubelet that answers only once the pods are deleted has not failed to list them', () => {
    expect(judged(silent(600), silent(31_000), lists(42_000), goes).verdict).toBe('inconclusive');
  });

  test('a kubelet that lists the pod after the deadline is a violation, even if it stops later', () => {
    expect(judged(lists(600, 'a'), goes, lists(101_000, 'a'), lists(102_000)).of('pods-leave-runtime').verdict).toBe(
      'violated',
    );
  });

  test('a kubelet that is silent across the deadline decides nothing', () => {
    expect(judged(lists(600, 'a'), lists(41_000, 'a'), goes, silent(101_000)).reason).toBe(
      'pods-leave-runtime: the kubelet of node-1 did not answer: no answer',
    );
    expect(judged(lists(600, 'a'), lists(41_000, 'a'), goes, silent(99_000), lists(102_000)).verdict).toBe(
      'inconclusive',
    );
  });

  test('a pod that stays in the API is a violation', () => {
    expect(judged(lists(600, 'a'), lists(42_000)).of('pods-leave-api').verdict).toBe('violated');
  });

  test.for([
    [300, 'inconclusive', 'the container mesh was injected into the test pod, which explains that pod ns/a'],
    [30, 'failed', 'was still there'],
  ])('a stuck pod with an injected sidecar and a grace period of %i s is %s', ([grace, verdict, reason]) => {
    const meshed = pod('a', { terminating: true });
    meshed.metadata.deletionGracePeriodSeconds = grace;
    meshed.status.containerStatuses = ['main', 'mesh'].map((name) => ({ name, ready: true, state: { running: {} } }));
    expect(judged(lists(600, 'a'), lists(42_000), modified(41_000, meshed))).toMatchObject({
      verdict,
      reason: expect.stringContaining(reason),
    });
  });

  const node = ({ ready = 'True', since = 't0', taints = [], uid = 'n', ...more } = {}) => ({
    metadata: { name: 'node-1', uid, ...more },
    spec: { taints },
    status: { conditions: [{ type: 'Ready', status: ready, lastTransitionTime: since }] },
  });

  test.for([
    ['is healthy', node(), 'failed', 'pods-leave-api: pod ns/a on node-1 was still there'],
    ['could not be read', undefined, 'inconclusive', 'could not be read, and may be gone'],
    ['is gone', null, 'inconclusive', 'node node-1 was removed during the run, which explains that pod ns/a'],
    ['was replaced', node({ uid: 'other' }), 'inconclusive', 'was replaced'],
    ['is not Ready', node({ ready: 'Unknown' }), 'inconclusive', 'stopped being Ready'],
    ['flapped', node({ since: 't1' }), 'inconclusive', 'was not Ready for a time'],
    [
      'is being scaled down',
      node({ taints: [{ key: 'ToBeDeletedByClusterAutoscaler' }] }),
      'inconclusive',
      'autoscaler',
    ],
    [
      'is being deleted',
      node({ deletionTimestamp: 'now' }),
      'inconclusive',
      'node node-1 began to leave during the run',
    ],
    [
      'is shutting down',
      node({ taints: [{ key: 'node.cloudprovider.kubernetes.io/shutdown' }] }),
      'inconclusive',
      'began to leave',
    ],
  ])('a stuck pod whose node %s', ([, after, verdict, reason]) => {
    const snapshots = { before: { nodes: { 'node-1': node() } }, after: { nodes: { 'node-1': after } } };
    expect(judge(kubeletPodCleanup, story(lists(600, 'a'), lists(42_000)), snapshots)).toMatchObject({
      verdict,
      reason: expect.stringContaining(reason),
    });
  });
});

describe('a pod that must survive', () => {
  const judged = (entries) =>
    judgePodSurvives(timelineOf([added(0, pod('a')), ...entries]), target('a'), {
      since: 1000,
      cause: 'the restart',
      ready: true,
    });
  const end = synced(9000);
  const inGap = (object) => [gap([2000, 5000], OUR_PODS), listed([2000, 5000], object), end];

  test.for([
    [[modified(3400, pod('a', { terminating: true })), end], 'was deleted 2.4 s after the restart'],
    [[modified(3400, pod('a', { restarts: 1 })), end], 'had a container restarted 2.4 s after the restart'],
    [[modified(3400, pod('a', { phase: 'Failed' })), end], 'became Failed 2.4 s after the restart'],
    [
      [modified(3400, pod('a', { ready: false })), modified(3415, pod('a')), end],
      'stopped being Ready 2.4 s after the restart',
    ],
    [inGap(pod('a', { readySince: 't1' })), 'was not Ready for a time at most 4 s after the restart'],
    [inGap(pod('a', { restarts: 1 })), 'had a container restarted at most 4 s after the restart'],
  ])('%#: is violated', ([entries, harm]) => {
    expect(judged(entries).findings).toMatchObject([{ message: `pod ns/a on node-1 ${harm}` }]);
  });

  test('holds across a gap when its durable fields are the same', () => {
    expect(judged(inGap(pod('a'))).verdict).toBe('held');
  });

  test('is unknown when it was never seen again, or was not healthy to begin with', () => {
    expect(judged([]).verdict).toBe('unknown');
    expect(judged([modified(900, pod('a', { ready: false })), end]).verdict).toBe('unknown');
  });
});
