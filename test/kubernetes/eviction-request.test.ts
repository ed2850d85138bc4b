import { expect, test } from 'vitest';
import { evict } from '../../lib/kubernetes/client/evictions.ts';

test("an eviction's answer is awaited for longer than the server may take", async () => {
  const SERVER_LIMIT_MS = 34_000;
  const cluster = {
    pathOf: async () => '/apis/policy/v1/path',
    sendOnce: async (_request, timeoutMs = 0) => ({ code: timeoutMs > SERVER_LIMIT_MS ? 201 : 504, body: '' }),
  };
  expect(await evict(cluster, { namespace: 'ns', name: 'a', uid: 'a' })).toMatchObject({ outcome: 'accepted' });
});
