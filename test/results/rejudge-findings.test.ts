import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { judgeCommand } from '../../lib/cli/commands/judge.ts';
import { BUILT_IN_ISSUES } from '../../lib/config/built-in-issues.ts';
import { judgeTrial } from '../../lib/engine/judging/judge.ts';
import { markKnownIssues } from '../../lib/results/history/known-issues.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import { folderStore } from '../../lib/store/folder-store.ts';
import { down, guarded, issueFor, names } from '../support/findings.ts';
import { printedBy } from '../support/report-commands.ts';
import { runOf, storeRun } from '../support/report-samples.ts';

// Today's judgement is given, so that it can differ from the stored one in just the way that a test is about.
vi.mock('../../lib/engine/judging/judge.ts', async (original) => ({ ...(await original()), judgeTrial: vi.fn() }));

let dir;
beforeEach(async () => {
  dir = await mkdtemp(join(tmpdir(), 'seatrial-rejudge-'));
});
afterEach(() => rm(dir, { recursive: true }));

async function judged(then, issues, now) {
  await storeRun(folderStore(dir), runOf([markKnownIssues(guarded(0, then), issues, 0)]));
  vi.mocked(judgeTrial).mockImplementation(async () => guarded(0, now()));
  const { out, err, status } = await printedBy(judgeCommand(builtInScenarios), '--store', dir, '--json');
  return { status, err, result: JSON.parse(out).results[0] };
}

test("judging again gives today's account, and excuses only the workloads that were known", async () => {
  const { status, err, result } = await judged({ findings: [down('web')] }, [issueFor('web')], () => ({
    findings: [down('web'), down('api')],
    held: names(25),
  }));
  expect(status).toBe(1);
  expect(result.invariants[0].findings.map(({ name, knownIssue }) => [name, knownIssue])).toEqual([
    ['api', undefined],
    ['web', { reason: 'ticket 41' }],
  ]);
  expect([result.workloads.length, result.moreWorkloads]).toEqual([22, 5]);
  expect(err).toContain('still failed\n  stays-available: now at fault: Deployment shop/api');
});

test.for([
  ['v1.34.3', 0],
  [undefined, 1],
])(
  "a finding that was put down to a kubelet's restart, and now blames %s, exits %i",
  async ([kubeletVersion, exit]) => {
    const then = { findings: [down('web', { kubeletVersion: 'v1.34.3' })] };
    const { status } = await judged(then, BUILT_IN_ISSUES, () => ({ findings: [down('web', { kubeletVersion })] }));
    expect(status).toBe(exit);
  },
);

test('a run that cannot be judged again keeps none of its account', async () => {
  const { status, result } = await judged({ held: names(25) }, [], () => {
    throw new Error('a chunk is missing');
  });
  expect([status, result.workloads, result.moreWorkloads]).toEqual([3, undefined, undefined]);
});
