import { describe, expect, test } from 'vitest';
import { BUILT_IN_ISSUES, isBuiltInIssue } from '../../../lib/config/built-in-issues.ts';
import { knownIssueSchema } from '../../../lib/config/schemas/known-issues.ts';
import { markKnownIssues } from '../../../lib/results/history/known-issues.ts';
import { isSettled } from '../../../lib/results/history/reruns.ts';
import { headlineOf, statusOf } from '../../../lib/results/report/standing.ts';
import { standingOf } from '../../../lib/run/conclude/results.ts';
import { down, guarded, issueFor, judged, names, sick, unseen, workload } from '../../support/findings.ts';
import { failed } from '../../support/nights.ts';

const mark = (result, ...issues) => markKnownIssues(result, issues, 0);
const exitOf = (result) => standingOf([result], { named: true });
const knownIn = ({ invariants }) =>
  invariants.flatMap(({ findings = [] }) => findings.filter(({ knownIssue }) => knownIssue).map(({ name }) => name));

describe('a known issue that names a workload', () => {
  test('excuses it, and the invariant when no other is at fault', () => {
    const result = mark(guarded(0, { findings: [down('web')], unjudged: [sick('old')] }), issueFor('web'));
    expect(result.invariants[0]).toMatchObject({ verdict: 'violated', knownIssue: { reason: 'ticket 41' } });
    expect([exitOf(result).standing, statusOf(result)]).toEqual(['fine', 'known']);
  });

  test.for([{ kind: 'StatefulSet' }, { namespace: 'payments' }, { namespace: undefined }, { name: 'we' }])(
    'does not excuse one that differs in %o',
    (other) => {
      const issue = knownIssueSchema.parse(issueFor(undefined, { workload: { ...workload('web'), ...other } }));
      expect(exitOf(mark(guarded(0, { findings: [down('web')] }), issue)).standing).toBe('violated');
    },
  );

  test('does not excuse an invariant that has no findings', () => {
    const result = mark(failed(0), issueFor('web', { scenario: 'evictions', invariant: 'safe' }));
    expect(exitOf(result).standing).toBe('violated');
  });

  test('leaves the message, reason, remedy, headline and exit status to the finding that is not known', () => {
    const result = mark(guarded(0, { findings: [down('web'), down('api')] }), issueFor('web'));
    const [invariant] = result.invariants;
    expect(invariant.knownIssue).toBeUndefined();
    expect(invariant).toMatchObject({
      evidence: [expect.stringContaining('shop/web')],
      seen: [{ uid: 'uid-api' }, { uid: 'uid-web' }],
    });
    for (const text of [invariant.message, result.reason, headlineOf(result), exitOf(result).cause]) {
      expect(text).toContain('Deployment shop/api: had no ready pod');
    }
    expect(result.remedy).toBe('Give api a second replica.');
  });

  test('does not hide a finding of a later invariant', () => {
    const invariants = [
      judged('stays-available', [down('web')]),
      judged('no-crash-loops', [down('web', { remedy: 'Read its log.' })]),
    ];
    expect(mark(guarded(0, { invariants }), issueFor('web'))).toMatchObject({
      reason: expect.stringMatching(/^no-crash-loops: /),
      remedy: 'Read its log.',
    });
  });

  test('does not hide an unknown workload of the same invariant', () => {
    const result = mark(guarded(0, { findings: [down('web')], unjudged: [unseen('api')] }), issueFor('web'));
    const doubt = 'stays-available: Deployment shop/api: may have been down during a gap of 12 s';
    expect(exitOf(result)).toEqual({ standing: 'inconclusive', cause: `workload-guard on staging: ${doubt}` });
    expect([statusOf(result), headlineOf(result), result.remedy]).toEqual(['inconclusive', doubt, 'Run it again.']);
    expect(isSettled(result)).toBe(false);
  });
});

test('a known issue that names no workload excuses every finding, until it is marked without it', () => {
  const result = mark(guarded(0, { findings: [down('web'), down('api')] }), issueFor());
  expect([knownIn(result), exitOf(result).standing]).toEqual([['web', 'api'], 'fine']);
  expect([knownIn(mark(result)), exitOf(mark(result)).standing]).toEqual([[], 'violated']);
});

describe('kubernetes#100277 under the guard', () => {
  test.for([
    ['availability-within-budget', 'v1.34.3-eks-1a2b3c', true],
    ['stays-available', 'v1.34.3', true],
    ['stays-available', 'v1.35.0', false],
    ['stays-available', undefined, false],
    ['no-crash-loops', 'v1.34.3', false],
  ])('%s with the kubelet %s is known: %s', ([id, kubeletVersion, isKnown]) => {
    const finding = down('web', { kubeletVersion });
    const result = mark(guarded(0, { invariants: [judged(id, [finding])] }), ...BUILT_IN_ISSUES);
    expect(exitOf(result).standing).toBe(isKnown ? 'fine' : 'violated');
    expect(isBuiltInIssue('workload-guard', id, finding)).toBe(isKnown);
    expect(isBuiltInIssue('node-drain', id, finding)).toBe(false);
  });

  test("goes by each finding's own kubelet, and brings a real outage to the front of many flips", () => {
    const flips = names(30).map((name) => down(name, { kubeletVersion: 'v1.34.3' }));
    const invariants = [{ ...judged('stays-available', [...flips, down('web')]), kubeletVersion: 'v1.34.3' }];
    const result = mark(guarded(0, { invariants }), ...BUILT_IN_ISSUES);
    expect(knownIn(result)).toEqual(names(30));
    expect(exitOf(result)).toMatchObject({ standing: 'violated', cause: expect.stringContaining('shop/web') });
    expect(result.invariants[0].evidence.slice(-2)).toEqual([expect.stringContaining('app-19'), 'and 10 more']);
    expect(result.invariants[0].seen.slice(0, 2)).toEqual([{}, { uid: 'uid-app-0' }]);
  });
});
