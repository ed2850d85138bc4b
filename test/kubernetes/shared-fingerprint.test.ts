import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { takeFingerprint } from '../../lib/kubernetes/client/fingerprint.ts';
import { NODES } from '../../lib/kubernetes/objects/kinds.ts';
import { node } from '../support/nodes.ts';

test('fingerprints that are taken together list the nodes once, and a later one lists them again', async () => {
  let lists = 0;
  const cluster = {
    serverNow: () => 0,
    json: async () => ({ gitVersion: 'v1.34.3' }),
    async *pages(resource) {
      await setImmediate();
      if (resource === NODES) yield { items: [node('a', { info: { kubeletVersion: `v${++lists}` } })] };
    },
  };
  const kubelets = async () => (await takeFingerprint(cluster)).nodePools.default.kubelet;
  expect(await Promise.all([kubelets(), kubelets()])).toEqual([['v1'], ['v1']]);
  expect(await kubelets()).toEqual(['v2']);
});
