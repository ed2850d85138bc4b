import { expect, test } from 'vitest';
import { versionChanges, versionsOf } from '../../lib/kubernetes/objects/versions.ts';

const node = (name, nodeInfo = {}, labels = {}) => ({
  metadata: { name, uid: name, labels },
  status: {
    nodeInfo: { kubeletVersion: 'v1', osImage: 'os', kernelVersion: '6.1.x86_64', architecture: 'amd64', ...nodeInfo },
  },
});
const fargate = { 'eks.amazonaws.com/compute-type': 'fargate' };

test.for([
  ['a newer kernel', node('old'), node('new', { kernelVersion: '6.2.x86_64' }), 1],
  ['another architecture', node('old'), node('new', { kernelVersion: '6.1.aarch64', architecture: 'arm64' }), 0],
  ["a Fargate pod's new node", node('old', {}, fargate), node('new', { kubeletVersion: 'v2' }, fargate), 0],
])('whether a replacement with %s is an upgrade', ([, before, after, changes]) => {
  expect(versionChanges(versionsOf('v1', [before]), versionsOf('v1', [after]))).toHaveLength(changes);
});
