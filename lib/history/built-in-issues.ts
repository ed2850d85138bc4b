import type { KnownIssue } from './known-issues.ts';

const READINESS_RESET = {
  scenario: 'kubelet-restart',
  kubeletVersions: '<1.35',
  reason: 'a kubelet before 1.35 forgets the results of readiness probes when it restarts (kubernetes#100277)',
};

/** Upstream bugs that every cluster of some versions has, and that nobody should be woken for. */
export const BUILT_IN_ISSUES: readonly KnownIssue[] = [
  { ...READINESS_RESET, invariant: 'pods-stay-ready' },
  { ...READINESS_RESET, invariant: 'unready-pods-stay-unready' },
];

/** The configured ones come first, so that their reason is the one shown. */
export function knownIssuesOf(config: { knownIssues: KnownIssue[]; builtInKnownIssues: boolean }): KnownIssue[] {
  return [...config.knownIssues, ...(config.builtInKnownIssues ? BUILT_IN_ISSUES : [])];
}
