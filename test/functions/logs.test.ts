import { inspect } from 'node:util';
import middy from '@middy/core';
import { expect, onTestFinished, test, vi } from 'vitest';
import { logTask } from '../../functions/runtime/logging.ts';
import { redact } from '../../functions/runtime/redact.ts';
import { Trouble } from '../../lib/base/errors.ts';

test('a failure keeps its name and remedy, and loses its cause and credentials, in the log and for the runtime', async () => {
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  const cause = Object.assign(new Error('hush'), { request: { headers: { authorization: 'hush' } } });
  const handler = middy(async () => {
    throw new Trouble('the server refused k8s-aws-v1.hush', { remedy: 'Add an access entry.', cause });
  }).use(logTask());

  const trial = { runId: '20270104-030000-4f2a9c', cluster: 'staging', scenario: 'eviction-budget', attempt: 1 };
  const thrown = await handler({ task: 'step', trial }, {}).catch((error) => error);
  const error = { name: 'Trouble', message: 'the server refused [redacted]. Add an access entry.' };
  expect(thrown).toMatchObject(error);
  const lines = write.mock.calls.map(([line]) => String(line));
  expect(lines.map((line) => JSON.parse(line))).toMatchObject([{ level: 'ERROR', task: 'step', ...trial, error }]);
  expect(lines.join() + inspect(thrown, { depth: null })).not.toContain('hush');
});

test.each([
  ['sent k8s-aws-v1.aHR0cHM6Ly9zdHM and failed', 'sent [redacted] and failed'],
  ['Authorization: Bearer 0123456789abcdef0123', 'Authorization: Bearer [redacted]'],
  ['token eyJhbGciOi.eyJzdWIi.c2ln expired', 'token [redacted] expired'],
  ['x-amz-security-token:IQoJb3Jp+Z2/x\nhost', 'x-amz-security-token:[redacted]\nhost'],
  ['via http://me:hunter2@proxy:3128/', 'via http://[redacted]@proxy:3128/'],
  ['bad -----BEGIN EC PRIVATE KEY-----\nMHcCAQ', 'bad [redacted]'],
  ['pod seatrial-4f2a/probe-1 at https://10.0.0.1:6443/api', 'pod seatrial-4f2a/probe-1 at https://10.0.0.1:6443/api'],
])('%j is logged as %j', (text, logged) => {
  expect(redact(text)).toBe(logged);
});
