import { DAY } from '../base/duration.ts';
import type { Change, OpenProblem, ProblemKind } from './history-format.ts';

/** What one run shows of a problem. A run that can show neither presence nor absence has no observation of it. */
export interface Observation {
  kind: ProblemKind;
  subject: string;
  /** `worse` is told even if the problem is open already. */
  state: 'present' | 'worse' | 'absent';
  detail: string;
  knownIssue?: string | undefined;
  /** Belongs in the digest while it lasts. */
  remind?: boolean;
}

const QUIET_DAYS = 3;
const FORGET_DAYS = 120;

/** Weeks from Monday, UTC. The epoch was a Thursday. */
const weekOf = (time: string): number => Math.floor((Date.parse(time) / DAY + 3) / 7);
const daysBetween = (from: string, to: string): number => (Date.parse(to) - Date.parse(from)) / DAY;

/** Reminders fall on the first run of a week, so that those of all clusters make one digest. */
function phaseOf(observation: Observation, open: OpenProblem | undefined, at: string): Change['phase'] | undefined {
  if (observation.knownIssue !== undefined) return undefined;
  if (open?.toldAt === undefined || open.knownIssue !== undefined || observation.state === 'worse') return 'new';
  const isDue =
    weekOf(at) > Math.max(weekOf(open.toldAt), weekOf(open.lastSeen)) && daysBetween(open.toldAt, at) >= QUIET_DAYS;
  return observation.remind && isDue ? 'standing' : undefined;
}

/** Opens and closes problems by a run's observations, and says what is news. */
export function reconcile(
  before: OpenProblem[],
  observations: Observation[],
  at: string,
): { problems: OpenProblem[]; changes: Change[] } {
  const changes: Change[] = [];
  const problems = new Set(before);
  for (const observation of observations) {
    const { kind, subject, detail, knownIssue } = observation;
    const open = before.find((problem) => problem.kind === kind && problem.subject === subject);
    if (!open && observation.state === 'absent') continue;
    // Runs can overlap and finish out of order. The one that started later knows better.
    if (open && daysBetween(open.lastSeen, at) < 0) continue;
    if (open) problems.delete(open);
    const problem = { kind, subject, detail, since: open?.since ?? at };
    if (observation.state === 'absent') {
      if (open?.toldAt) changes.push({ ...problem, phase: 'resolved' });
      continue;
    }
    const phase = phaseOf(observation, open, at);
    if (phase) changes.push({ ...problem, phase });
    problems.add({ ...problem, lastSeen: at, toldAt: phase ? at : open?.toldAt, knownIssue });
  }
  // An invariant or timing that no longer exists is never found absent.
  return { problems: [...problems].filter(({ lastSeen }) => daysBetween(lastSeen, at) < FORGET_DAYS), changes };
}
