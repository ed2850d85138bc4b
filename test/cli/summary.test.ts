import pc from 'picocolors';
import { expect, test } from 'vitest';
import { summaryOf } from '../../lib/cli/output/summary.ts';
import { failed, invariant } from '../support/nights.ts';

test('a known issue does not hide the invariant that makes its run inconclusive', () => {
  const known = invariant('safe', 'violated', { knownIssue: { reason: 'upstream' } });
  const run = { results: [failed(0, ['safe'], { invariants: [known, invariant('in-time', 'unknown')] })] };
  expect(summaryOf(run, String, pc.createColors(false))).toContain('also inconclusive: in-time: in-time was unknown');
});
