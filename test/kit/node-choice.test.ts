import { expect, test } from 'vitest';
import { whyNotSpare } from '../../lib/kit/drain/node-choice.ts';

const node = (name, metadata = {}) => ({
  metadata: { name, uid: name, labels: { 'kubernetes.io/os': 'linux' }, ...metadata },
  status: { conditions: [{ type: 'Ready', status: 'True' }] },
});
const CONTROL_PLANE = { labels: { 'kubernetes.io/os': 'linux', 'node-role.kubernetes.io/control-plane': '' } };
const LAST = 'the last node that can run pods';

test.for([
  ['a worker', node('b'), undefined],
  ['a control plane node that takes pods', node('b', CONTROL_PLANE), undefined],
  ['being deleted', node('b', { deletionTimestamp: 'now' }), LAST],
])('whether a node can be spared when the only other is %s', ([, other, reason]) => {
  expect(whyNotSpare(node('a'), [node('a'), other])).toBe(reason);
});
