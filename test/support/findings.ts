import { findingLine } from '../../lib/engine/judging/result.ts';
import { markKnownIssues } from '../../lib/results/history/known-issues.ts';
import { invariant, passed } from './nights.ts';

/* Results of a guard, with findings and an account. A workload is "web", in the namespace shop, or "payments/ledger". */

export function workload(given: string) {
  const [name, namespace = 'shop'] = given.split('/').reverse();
  return { kind: 'Deployment', namespace, name };
}

export const down = (name: string, more = {}) => ({
  ...workload(name),
  message: `had no ready pod for 25.1 s, after pod ${workload(name).name}-x2k on node-1 was evicted`,
  remedy: `Give ${workload(name).name} a second replica.`,
  ...more,
});

export const sick = (name: string, more = {}) => ({
  ...workload(name),
  verdict: 'not-judged',
  message: 'had 0 of 3 pods ready at the start',
  ...more,
});

export const unseen = (name: string, more = {}) => ({
  ...workload(name),
  verdict: 'unknown',
  message: 'may have been down during a gap of 12 s',
  remedy: 'Run it again.',
  ...more,
});

export const names = (count: number, prefix = 'app') =>
  Array.from({ length: count }, (_, index) => `${prefix}-${index}`);

export function judged(id: string, findings = [], unjudged = []) {
  const unknown = unjudged.find(({ verdict }) => verdict === 'unknown');
  if (findings.length === 0) {
    return invariant(id, unknown ? 'unknown' : 'held', { unjudged, ...(unknown && { message: findingLine(unknown) }) });
  }
  const [message, ...evidence] = findings.slice(0, 21).map(findingLine);
  if (findings.length > 21) evidence.push(`and ${findings.length - 21} more`);
  const seen = findings.slice(0, 21).map(({ name }) => ({ uid: `uid-${name}` }));
  return invariant(id, 'violated', { message, evidence, seen, findings, unjudged });
}

/** With `findings` and `unjudged` under `stays-available`, unless `invariants` are given. */
export function guarded(night: number, { findings = [], unjudged = [], held = [], ...more } = {}) {
  const invariants = more.invariants ?? [judged('stays-available', findings, unjudged), judged('no-crash-loops')];
  const requirement = '1 ready pod';
  const rows = [
    ...invariants
      .flatMap((each) => each.findings ?? [])
      .map((each) => ({ ...each, verdict: 'violated', requirement, downMs: 25_100 })),
    ...invariants
      .flatMap((each) => each.unjudged ?? [])
      .map((each) => ({ ...each, downMs: 0, ...(each.verdict === 'unknown' && { requirement }) })),
    ...held.slice(0, 20).map((name) => ({
      ...workload(name),
      verdict: 'held',
      requirement,
      downMs: 0,
      message: 'never had fewer than 3 ready pods',
    })),
  ];
  const violation = invariants.find(({ verdict }) => verdict === 'violated');
  const first = violation ?? invariants.find(({ verdict }) => verdict === 'unknown');
  return passed(night, {
    scenario: 'workload-guard',
    verdict: violation ? 'failed' : first ? 'inconclusive' : 'passed',
    reason: first ? `${first.id}: ${first.message}` : '',
    remedy: (first?.findings?.[0] ?? first?.unjudged?.[0])?.remedy,
    invariants,
    workloads: [...new Map(rows.toReversed().map((row) => [`${row.namespace}/${row.name}`, row])).values()].reverse(),
    moreWorkloads: Math.max(0, held.length - 20),
    ...more,
  });
}

export const issueFor = (name?: string, more = {}) => ({
  scenario: 'workload-guard',
  invariant: 'stays-available',
  reason: 'ticket 41',
  ...(name && { workload: workload(name) }),
  ...more,
});

/** A workload of every standing. */
export function mixedNight() {
  const cause = 'pod web-5d9-q7z is Unschedulable (0/3 nodes are available: 3 Insufficient memory)';
  const ledger = down('payments/ledger', {
    message: 'had 1 of 3 pods ready for 8 s, after pod ledger-1 on node-2 was deleted',
    remedy: 'Evict its pods in place of deleting them.',
  });
  const unjudged = [unseen('search'), sick('legacy')];
  const result = guarded(0, {
    invariants: [
      judged('availability-within-budget', [ledger], [sick('legacy')]),
      judged(
        'stays-available',
        [down('cache'), down('web', { message: `${down('web').message}; ${cause}` })],
        unjudged,
      ),
      judged('no-crash-loops', [], [sick('legacy')]),
    ],
    held: ['reports', ...names(30)],
  });
  const changes = {
    ledger: { requirement: '2 ready pods, by PodDisruptionBudget ledger', downMs: 0 },
    reports: { downMs: 12_000, message: 'had no ready pod twice, which its annotation accepts' },
  };
  const workloads = result.workloads.map((row) => ({ ...row, ...changes[row.name] }));
  return markKnownIssues({ ...result, workloads }, [issueFor('cache')], 0);
}
