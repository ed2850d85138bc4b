import coerce from 'semver/functions/coerce.js';
import satisfies from 'semver/functions/satisfies.js';
import validRange from 'semver/ranges/valid.js';
import * as z from 'zod';
import { DAY } from '../base/duration.ts';
import type { InvariantResult, ScenarioResult } from '../engine/result.ts';

const RANGE = 'must be a range of Kubernetes versions in quotes, such as "1.33" or ">=1.33 <1.34.2"';

// Text only, since YAML reads 1.30 as 1.3.
const rangeSchema = z.string(RANGE).refine((range) => range.trim() !== '' && validRange(range) !== null, RANGE);

export const knownIssueSchema = z.strictObject({
  scenario: z.string().min(1).describe('The scenario in which it shows.'),
  invariant: z.string().min(1).describe('The invariant that it violates.'),
  reason: z.string().trim().min(1).describe('Why it is put up with, such as a link to the bug.'),
  versions: rangeSchema.optional().describe('Only on these versions of the API server, such as ">=1.33 <1.34.2".'),
  kubeletVersions: rangeSchema
    .optional()
    .describe('Only on these versions of the kubelet that the violation blames, as in `kubelet-restart`.'),
  expires: z.iso
    .date('must be a date such as 2027-01-31')
    .optional()
    .describe('The last day on which it applies, in UTC.'),
});
export type KnownIssue = z.infer<typeof knownIssueSchema>;

function isWithin(range: string | undefined, given: string | undefined): boolean {
  if (range === undefined) return true;
  // A vendor's suffix (v1.33.4-eks-1a2b3c) would count as a pre-release, and an unknown version excuses nothing.
  const version = coerce(given);
  return version !== null && satisfies(version, range);
}

function applies({ versions, expires }: KnownIssue, serverVersion: string | undefined, now: number): boolean {
  if (expires !== undefined && now >= Date.parse(expires) + DAY) return false;
  return isWithin(versions, serverVersion);
}

/** Marks the violations that are expected, and no others. Verdicts stay as they are. `now` is in ms. */
export function markKnownIssues(
  result: ScenarioResult,
  knownIssues: readonly KnownIssue[],
  now: number,
): ScenarioResult {
  const current = knownIssues.filter(
    (issue) => issue.scenario === result.scenario && applies(issue, result.fingerprint?.server.version, now),
  );
  const mark = ({ knownIssue: _earlier, ...invariant }: InvariantResult): InvariantResult => {
    const issue = current.find(
      (each) => each.invariant === invariant.id && isWithin(each.kubeletVersions, invariant.kubeletVersion),
    );
    if (!issue || invariant.verdict !== 'violated') return invariant;
    return { ...invariant, knownIssue: { reason: issue.reason, ...(issue.expires && { expires: issue.expires }) } };
  };
  const attempts = result.attempts?.map((attempt) => ({ ...attempt, invariants: attempt.invariants.map(mark) }));
  return { ...result, invariants: result.invariants.map(mark), ...(attempts && { attempts }) };
}
