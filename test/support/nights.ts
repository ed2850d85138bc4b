import type { InvariantResult, ScenarioResult } from '../../lib/engine/judging/result.ts';
import type { Fingerprint } from '../../lib/kubernetes/client/fingerprint-format.ts';

/* Results of nightly runs, for tests of history and alerts. Night 0 is Monday, 2 March 2026. */

export const DAY_MS = 86_400_000;
export const timeOf = (night: number) => Date.UTC(2026, 2, 2, 4) + night * DAY_MS;

export const fingerprintOf = (kubelet = 'v1.33.4'): Fingerprint => ({
  server: { version: 'v1.33.4-eks-1a2b3c', platform: 'linux/arm64' },
  nodePools: { main: { kubelet: [kubelet], runtime: ['containerd://2.1'], osImage: ['Linux'], kernel: ['6.12'] } },
});

export function invariant(id: string, verdict: InvariantResult['verdict'], more = {}): InvariantResult {
  const kind = id.startsWith('in-time') ? 'deadline' : 'safety';
  return {
    id,
    kind,
    verdict,
    guarantee: `the guarantee of ${id}`,
    message: `${id} was ${verdict}`,
    evidence: [],
    ...more,
  };
}

export function passed(night: number, more: Partial<ScenarioResult> = {}): ScenarioResult {
  return {
    runId: `night-${night}`,
    cluster: 'staging',
    scenario: 'evictions',
    attempt: 1,
    verdict: 'passed',
    reason: '',
    startedAt: new Date(timeOf(night)).toISOString(),
    durationMs: 30_000,
    cleanup: 'complete',
    leftovers: [],
    invariants: [invariant('safe', 'held'), invariant('in-time', 'held')],
    timings: {},
    notes: [],
    fingerprint: fingerprintOf(),
    key: `runs/night-${night}`,
    ...more,
  };
}

/** `safe` is a safety invariant and `in-time` a deadline. */
export function failed(night: number, violated = ['safe'], more: Partial<ScenarioResult> = {}): ScenarioResult {
  const ids = [...new Set(['safe', 'in-time', ...violated])];
  const invariants = ids.map((id) => invariant(id, violated.includes(id) ? 'violated' : 'held'));
  return passed(night, { verdict: 'failed', reason: `${violated} violated`, invariants, ...more });
}

export function unjudged(night: number, verdict: 'inconclusive' | 'skipped', more: Partial<ScenarioResult> = {}) {
  return passed(night, { verdict, reason: 'no answer', invariants: [], fingerprint: undefined, ...more });
}
