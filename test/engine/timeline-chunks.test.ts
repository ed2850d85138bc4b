import { expect, test } from 'vitest';
import { readEntries, writeChunks } from '../../lib/engine/trial/checkpoint.ts';
import { memoryStore } from '../support/memory-store.ts';
import { modified, pod } from '../support/timelines.ts';

const id = { runId: '20270108-040000-4f2a9c', cluster: 'lab', scenario: 'workload-guard', attempt: 1 };

test('a long stretch of timeline is stored in small chunks, and read back in order with equal parts held once', async () => {
  const store = memoryStore();
  const entries = Array.from({ length: 600 }, (_, at) => modified(at, pod('a', { ready: at % 2 === 0 })));
  const chunks = await writeChunks(store, id, { sequence: 4, step: 'Hold', retries: 0 }, entries);
  expect(chunks).toEqual(['00004-hold-1.json', '00005-hold-1.json', '00006-hold-1.json']);

  const read = await readEntries(store, id, { chunks });
  expect(read).toEqual(entries);
  expect(new Set(read.map(({ object }) => object.spec)).size).toBe(1);
});
