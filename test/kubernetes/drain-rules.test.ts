import { expect, test } from 'vitest';
import {
  covers,
  movesInDrain,
  whyNodeStays,
  whyPodStays,
  whyVolumeStays,
} from '../../lib/kubernetes/objects/drain-rules.ts';
import { node } from '../support/nodes.ts';

const SAFE = 'cluster-autoscaler.kubernetes.io/safe-to-evict';

function pod({ owner = 'ReplicaSet', annotations = {}, volumes = [], phase = 'Running', labels = {} } = {}) {
  const ownerReferences = owner ? [{ kind: owner, controller: true }] : [];
  return {
    metadata: { namespace: 'shop', name: 'p', annotations, labels, ownerReferences },
    spec: { volumes },
    status: { phase },
  };
}

test.for([
  [{ annotations: { 'karpenter.sh/do-not-disrupt': 'true' } }, 'is marked karpenter.sh/do-not-disrupt'],
  [
    { annotations: { 'karpenter.sh/do-not-disrupt': '4h' }, owner: 'DaemonSet' },
    'is marked karpenter.sh/do-not-disrupt',
  ],
  [{ annotations: { [SAFE]: 'false' } }, `is marked ${SAFE}=false`],
  [{ owner: null }, 'has no controller to re-create it'],
  [{ volumes: [{ name: 'cache', emptyDir: {} }] }, 'has the local volume cache'],
  [{ volumes: [{ name: 'data', hostPath: { path: '/data' } }] }, 'has the local volume data'],
])('a pod like %j stays, since it %s', ([traits, reason]) => {
  expect(whyPodStays(pod(traits))).toBe(`pod shop/p ${reason}`);
});

test.for([
  [{}, true],
  [{ volumes: [{ name: 'tmp', emptyDir: { medium: 'Memory' } }] }, true],
  [{ volumes: [{ name: 'tmp', emptyDir: {} }], annotations: { [`${SAFE}-local-volumes`]: 'logs, tmp' } }, true],
  [{ owner: null, annotations: { [SAFE]: 'true' } }, true],
  [{ owner: null, phase: 'Succeeded' }, false],
  [{ owner: 'DaemonSet', volumes: [{ name: 'logs', hostPath: {} }] }, false],
  [{ owner: null, annotations: { 'kubernetes.io/config.mirror': 'x' } }, false],
])('a pod like %j is no obstacle, and is evicted: %s', ([traits, moves]) => {
  expect([whyPodStays(pod(traits)), movesInDrain(pod(traits))]).toEqual([undefined, moves]);
});

test('a node that is protected from scale-in stays', () => {
  const protect = (value) => ({
    metadata: { annotations: { 'cluster-autoscaler.kubernetes.io/scale-down-disabled': value } },
  });
  expect(whyNodeStays(node('a', protect('true')))).toContain('protected from scale-in');
  expect(whyNodeStays(node('a', protect('false')))).toBeUndefined();
});

test('a claimed volume keeps the node that holds its data, and no other', () => {
  const volume = (spec) => ({
    metadata: { name: 'pv' },
    spec: { claimRef: { namespace: 'shop', name: 'db' }, ...spec },
  });
  const at = (value) => ({
    nodeAffinity: {
      required: { nodeSelectorTerms: [{ matchExpressions: [{ key: 'k', operator: 'In', values: [value] }] }] },
    },
  });
  const user = pod({ volumes: [{ name: 'v', persistentVolumeClaim: { claimName: 'db' } }] });
  expect(whyVolumeStays(volume(at('a')), node('a'), [])).toBe('it holds the local volume pv of claim shop/db');
  expect(whyVolumeStays(volume({ hostPath: {} }), node('a'), [user])).toBeDefined();
  expect(whyVolumeStays(volume({ hostPath: {} }), node('a'), [pod()])).toBeUndefined();
  expect(whyVolumeStays(volume(at('eu-west-1a')), node('a'), [user])).toBeUndefined();
  expect(whyVolumeStays(volume({ ...at('a'), claimRef: undefined }), node('a'), [])).toBeUndefined();
});

test.for([
  ['In', 'app', ['web'], true],
  ['In', 'app', ['db'], false],
  ['NotIn', 'app', ['web'], false],
  ['NotIn', 'tier', ['web'], true],
  ['Exists', 'app', undefined, true],
  ['DoesNotExist', 'app', undefined, false],
])('a budget that selects by %s %s %j covers a web pod: %s', ([operator, key, values, expected]) => {
  const budget = { spec: { selector: { matchExpressions: [{ key, operator, values }] } } };
  expect(covers(budget, pod({ labels: { app: 'web' } }))).toBe(expected);
});
