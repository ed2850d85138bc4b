import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseDuration } from '../../lib/base/duration.ts';
import { oneLine } from '../../lib/base/one-line.ts';
import { cli, scratchFolder } from '../support/cli.ts';
import { kubeconfigFor } from '../support/fault-proxy.ts';

test.for([
  ['run --bogus', "unknown option '--bogus'"],
  ['run eviction-budgte', 'unknown scenario "eviction-budgte". Did you mean "eviction-budget"?'],
  ['run --kubeconfig absent', 'kubeconfig absent does not exist'],
  ['run', 'no kubeconfig at'],
  ['run --kubeconfig k --context lap', 'unknown context "lap". Did you mean "lab"?'],
  ['run --kubeconfig k --allow kubelet', 'unknown allowance "kubelet". Did you mean "kubelet-api"?'],
  ['run --kubeconfig k --allow remove-node', 'give --nodes'],
  ['run --kubeconfig k --set eviction-budget.hold=20', 'eviction-budget.hold must be a duration with its unit'],
  ['run --kubeconfig k --set eviction-budget.hodl=2s', 'unknown parameter "hodl". Did you mean "hold"?'],
  ['run --kubeconfig k --hook upgrade', '--hook takes NAME=COMMAND'],
  ['run --kubeconfig k --store k', 'a file is in the way'],
])('seatrial %s gets one line and exit status 2', async ([command, message]) => {
  const cwd = scratchFolder();
  writeFileSync(join(cwd, 'k'), kubeconfigFor('https://127.0.0.1:9'));
  const { status, stdout, stderr } = await cli(command.split(' '), { cwd });
  expect([status, stdout, stderr.split('\n')]).toEqual([2, '', [expect.stringContaining(message), '']]);
});

test('help has examples, and list shows what a scenario judges', async () => {
  const cwd = scratchFolder();
  expect(await cli(['run', '--help'], { cwd })).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('Examples:'),
  });
  expect((await cli(['list', 'eviction-budget'], { cwd })).stdout).toContain('budget-exact (safety)');
});

test.for([
  ['90s', 90_000],
  ['1m30s', 90_000],
  [' 1h 30m ', 5_400_000],
  ['1.5s', 1500],
  ['20ms', 20],
  ['0', 0],
  ['90', undefined],
  ['-5s', undefined],
  ['5 minutes', undefined],
  ['', undefined],
])('the duration "%s" is %s', ([text, ms]) => {
  expect(parseDuration(text)).toBe(ms);
});

test("a cluster's text cannot drive the terminal or start a line", () => {
  expect(oneLine('a\u001b[2J\u001b]0;title\u0007b\r\nPASSED\u202e')).toBe('ab PASSED ');
});
