import semver from 'semver';
import * as z from 'zod';
import type { InvariantResult, ScenarioResult } from '../engine/result.ts';

const RANGE = 'must be a range of Kubernetes versions in quotes, such as "1.33" or ">=1.33 <1.34.2"';
const DAY_MS = 86_400_000;

export const knownIssueSchema = z.strictObject({
  scenario: z.string().min(1).describe('The scenario in which it shows.'),
  invariant: z.string().min(1).describe('The invariant that it violates.'),
  reason: z.string().trim().min(1).describe('Why it is put up with, such as a link to the bug.'),
  // Text only, since YAML reads 1.30 as 1.3.
  versions: z
    .string(RANGE)
    .refine((range) => range.trim() !== '' && semver.validRange(range) !== null, RANGE)
    .optional()
    .describe('Only on these versions of the API server, such as ">=1.33 <1.34.2".'),
  expires: z.iso
    .date('must be a date such as 2027-01-31')
    .optional()
    .describe('The last day on which it applies, in UTC.'),
});
export type KnownIssue = z.infer<typeof knownIssueSchema>;

function applies({ versions, expires }: KnownIssue, serverVersion: string | undefined, now: number): boolean {
  if (expires !== undefined && now >= Date.parse(expires) + DAY_MS) return false;
  if (versions === undefined) return true;
  // A vendor's suffix (v1.33.4-eks-1a2b3c) would count as a pre-release, and an unknown version excuses nothing.
  const version = semver.coerce(serverVersion);
  return version !== null && semver.satisfies(version, versions);
}

/** Marks the violations that the configuration expects, and no others. Verdicts stay as they are. `now` is in ms. */
export function markKnownIssues(
  result: ScenarioResult,
  knownIssues: readonly KnownIssue[],
  now: number,
): ScenarioResult {
  const current = knownIssues.filter(
    (issue) => issue.scenario === result.scenario && applies(issue, result.fingerprint?.server.version, now),
  );
  const mark = ({ knownIssue: _earlier, ...invariant }: InvariantResult): InvariantResult => {
    const issue = current.find((candidate) => candidate.invariant === invariant.id);
    if (!issue || invariant.verdict !== 'violated') return invariant;
    return { ...invariant, knownIssue: { reason: issue.reason, ...(issue.expires && { expires: issue.expires }) } };
  };
  const attempts = result.attempts?.map((attempt) => ({ ...attempt, invariants: attempt.invariants.map(mark) }));
  return { ...result, invariants: result.invariants.map(mark), ...(attempts && { attempts }) };
}
