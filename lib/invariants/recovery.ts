import { formatDuration } from '../base/duration.ts';
import { some } from '../base/wording.ts';
import type { Mark } from '../timeline/entries.ts';
import type { Timeline } from '../timeline/timeline.ts';
import { judgeDeadline } from './deadline.ts';
import { held, type Invariant, NOT_REACHED, unknown } from './invariant.ts';
import { whenRead } from './readings.ts';
import { LACKING, MACHINE, NODES_AWAITED, RESTORE_UNANSWERED, RESTORING, type Recovering } from './removal-record.ts';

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
    const readings = timeline.readings(LACKING, subject);
    const judgement = judgeDeadline(
      whenRead(readings, since.notBefore, (lacking) => lacking.length === 0),
      {
        since,
        within,
        happened,
        missed: (after) =>
          `${some(readings.findLast(({ value }) => value.length > 0)?.value ?? [])} after ${after}; the deadline is ${formatDuration(within)}`,
      },
    );
    if (judgement.verdict !== 'violated') return judgement;
    const fault = ourFault(timeline);
    return fault ? unknown(`${fault.why}, and ${judgement.findings[0]?.message}`, fault.remedy) : judgement;
  };
}

export function machineReplaced(within: number): Invariant {
  const judge = recovers('nodes', RESTORING, within, 'the nodes were back at their number');
  return {
    id: 'machine-replaced',
    guarantee: 'a group of machines is back at its size after one is removed',
    kind: 'deadline',
    judge: (recording) =>
      recording.timeline.marked(RESTORING)?.value.isReplaced === false
        ? held('the machine was in no group of fixed size, so no replacement is due')
        : judge(recording),
  };
}

export function workloadsRecover(within: number): Invariant {
  return {
    id: 'workloads-recover',
    guarantee: 'displaced workloads and system pods are ready again after a node is removed',
    kind: 'deadline',
    judge: recovers('workloads', NODES_AWAITED, within, 'displaced workloads and system pods were ready'),
  };
}
