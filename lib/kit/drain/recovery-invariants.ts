import { formatDuration } from '../../base/duration.ts';
import { some } from '../../base/wording.ts';
import { judgeDeadline } from '../../engine/judging/deadline.ts';
import {
  describeFinding,
  type Finding,
  type Invariant,
  NOT_REACHED,
  type Unjudged,
  unknown,
} from '../../engine/judging/invariant.ts';
import { whenRead } from '../../engine/judging/readings.ts';
import { describeSubject } from '../../kubernetes/objects/subject.ts';
import type { Mark } from '../../timeline/entries.ts';
import type { Timeline } from '../../timeline/timeline.ts';
import {
  BEFORE_DRAIN,
  BEFORE_REMOVAL,
  type Displaced,
  MACHINE,
  NODES_AWAITED,
  RESTORE_UNANSWERED,
  RESTORING,
  type Recovering,
  SHORTFALLS,
} from './record.ts';

/** Why a lack is our doing and not the cluster's, if it is. */
function ourFault(timeline: Timeline): { why: string; remedy: string } | undefined {
  if (timeline.marked(RESTORE_UNANSWERED)) {
    return {
      why: 'the restore-node hook may never have run',
      remedy: 'If clean-up is incomplete, bring the machine back by hand.',
    };
  }
  // Karpenter makes room by itself. A hook with no way back only took some away.
  const tookRoom = timeline.marked(MACHINE)?.value.provider === 'hook' && !timeline.marked(RESTORING)?.value.isReplaced;
  return tookRoom ? { why: 'nothing replaced the removed machine', remedy: 'Give a restore-node hook.' } : undefined;
}

function recovers(subject: Recovering, start: Mark, within: number, happened: string): Invariant['judge'] {
  return ({ timeline }) => {
    const since = timeline.marked(start);
    if (!since) return NOT_REACHED;
    const readings = timeline.readings(SHORTFALLS, subject);
    // Only a recovery that lasted counts.
    const last = readings.findLastIndex(({ value }) => value.length > 0);
    const sighting = whenRead(readings.slice(Math.max(0, last)), since.notBefore, (lacking) => lacking.length === 0);
    const missed = (after: string): string => `after ${after}; the deadline is ${formatDuration(within)}`;
    const judgement = judgeDeadline(sighting, { since, within, happened, missed });
    if (judgement.verdict !== 'violated') return judgement;
    const findings = judgement.findings.flatMap((late) =>
      (readings[last]?.value ?? []).map((lack): Finding => {
        if (typeof lack === 'string') return { ...late, message: `${lack} ${late.message}` };
        const { kind, namespace, name, cause, remedy } = lack;
        return {
          ...late,
          subject: { kind, namespace, name },
          message: `${lack.lack} ${late.message}; ${cause}`,
          remedy,
        };
      }),
    );
    const fault = ourFault(timeline);
    return fault
      ? unknown(`${fault.why}, and ${findings.map(describeFinding)[0]}`, fault.remedy)
      : { ...judgement, findings };
  };
}

export function machineReplaced(within: number): Invariant {
  return {
    id: 'machine-replaced',
    guarantee: 'a group of machines is back at its size after one is removed',
    kind: 'deadline',
    applies: ({ timeline }) => timeline.marked(RESTORING)?.value.isReplaced !== false,
    judge: recovers('nodes', RESTORING, within, 'the nodes were back at their number'),
  };
}

const displacedIn = (timeline: Timeline): Displaced[] | undefined =>
  timeline.marked(BEFORE_DRAIN)?.value ?? timeline.marked(BEFORE_REMOVAL)?.value.workloads;

export function workloadsRecover(within: number): Invariant {
  return {
    id: 'workloads-recover',
    guarantee: 'displaced workloads and system pods are ready again after a node is removed',
    kind: 'deadline',
    applies: ({ timeline }) => displacedIn(timeline)?.some(({ notJudged }) => !notJudged) ?? true,
    judge(recording) {
      const displaced = displacedIn(recording.timeline) ?? [];
      const judged = displaced.filter(({ notJudged }) => !notJudged).map(describeSubject);
      const happened = `${some(judged, 3) || 'the workloads'} ${judged.length === 1 ? 'was' : 'were'} ready`;
      const unjudged = displaced.flatMap(({ kind, namespace, name, notJudged: message }): Unjudged | [] =>
        message ? { kind, namespace, name, verdict: 'not-judged', message } : [],
      );
      return { ...recovers('workloads', NODES_AWAITED, within, happened)(recording), unjudged };
    },
  };
}
