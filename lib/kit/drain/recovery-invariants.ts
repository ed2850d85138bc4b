import { formatDuration } from '../../base/duration.ts';
import { some } from '../../base/wording.ts';
import { judgeDeadline } from '../../engine/judging/deadline.ts';
import {
  type Finding,
  type Invariant,
  type Judgement,
  NOT_REACHED,
  type Unjudged,
} from '../../engine/judging/invariant.ts';
import { whenRead } from '../../engine/judging/readings.ts';
import { describeSubject } from '../../kubernetes/objects/subject.ts';
import type { Mark } from '../../timeline/entries.ts';
import type { Timeline } from '../../timeline/timeline.ts';
import { type Displaced, NODES_AWAITED, SHORTFALLS } from './record.ts';

interface RecoveryDeadline {
  subject: 'nodes' | 'workloads';
  /** When the clock starts. */
  start: Mark;
  within: number;
  happened: string;
}

export function judgeRecovered(timeline: Timeline, { subject, start, within, happened }: RecoveryDeadline): Judgement {
  const since = timeline.marked(start);
  if (!since) return NOT_REACHED;
  const readings = timeline.readings(SHORTFALLS, subject);
  // Only a recovery that lasted counts.
  const last = readings.findLastIndex(({ value }) => value.length > 0);
  const sighting = whenRead(readings.slice(Math.max(0, last)), since.notBefore, (found) => found.length === 0);
  const missed = (after: string): string => `after ${after}; the deadline is ${formatDuration(within)}`;
  const judgement = judgeDeadline(sighting, { since, within, happened, missed });
  if (judgement.verdict !== 'violated') return judgement;
  const findings = judgement.findings.flatMap((late) =>
    (readings[last]?.value ?? []).map((shortfall): Finding => {
      if (typeof shortfall === 'string') return { ...late, message: `${shortfall} ${late.message}` };
      const { kind, namespace, name, lack, cause, remedy } = shortfall;
      return { ...late, subject: { kind, namespace, name }, message: `${lack} ${late.message}; ${cause}`, remedy };
    }),
  );
  return { ...judgement, findings };
}

/** `after` names the disruption, as in "a drain". */
export function workloadsRecover(
  after: string,
  displacedIn: (timeline: Timeline) => Displaced[] | undefined,
  within: number,
): Invariant {
  return {
    id: 'workloads-recover',
    guarantee: `displaced workloads and system pods are ready again after ${after}`,
    kind: 'deadline',
    applies: ({ timeline }) => displacedIn(timeline)?.some(({ notJudged }) => !notJudged) ?? true,
    judge({ timeline }) {
      const displaced = displacedIn(timeline) ?? [];
      const judged = displaced.filter(({ notJudged }) => !notJudged).map(describeSubject);
      const happened = `${some(judged, 3) || 'the workloads'} ${judged.length === 1 ? 'was' : 'were'} ready`;
      const unjudged = displaced.flatMap(({ kind, namespace, name, notJudged: message }): Unjudged | [] =>
        message ? { kind, namespace, name, verdict: 'not-judged', message } : [],
      );
      return {
        ...judgeRecovered(timeline, { subject: 'workloads', start: NODES_AWAITED, within, happened }),
        unjudged,
      };
    },
  };
}
