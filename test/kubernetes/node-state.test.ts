import { expect, test } from 'vitest';
import { blockingTaints, whyUnschedulable } from '../../lib/kubernetes/objects/node-state.ts';
import { node } from '../support/nodes.ts';

const taint = (key, effect = 'NoSchedule') => ({ key, effect });
const NOT_READY = taint('node.kubernetes.io/not-ready');
const UNREACHABLE = taint('node.kubernetes.io/unreachable', 'NoExecute');
const CORDON = taint('node.kubernetes.io/unschedulable');

test.for([
  ['has just joined', [NOT_READY], undefined],
  ['has just come back', [UNREACHABLE], undefined],
  ['has just been uncordoned', [CORDON], undefined],
  ['would rather have no pods', [taint('spot', 'PreferNoSchedule')], undefined],
  ['has just joined a dedicated pool', [NOT_READY, taint('gpu')], 'tainted gpu'],
  ['is short of disk', [taint('node.kubernetes.io/disk-pressure')], 'tainted node.kubernetes.io/disk-pressure'],
])('whether our pods can go to a Ready node that %s', ([, taints, reason]) => {
  expect(whyUnschedulable(node('a', { spec: { taints } }))).toBe(reason);
});

test("a taint that tells of a node's present state bars pods", () => {
  const taints = [NOT_READY, UNREACHABLE, CORDON];
  expect(blockingTaints(node('a', { ready: false, spec: { taints } }))).toEqual([NOT_READY, UNREACHABLE]);
  expect(blockingTaints(node('a', { spec: { taints, unschedulable: true } }))).toEqual([CORDON]);
});
