import { formatDuration } from '../../base/duration.ts';
import { plural, some } from '../../base/wording.ts';
import { judgeDeadline } from '../../engine/judging/deadline.ts';
import {
  allOf,
  type Held,
  held,
  type Invariant,
  type Judgement,
  slowest,
  unknown,
} from '../../engine/judging/invariant.ts';
import { afterDeed, type DeedMarks, slowestByNode } from '../../engine/judging/pods.ts';
import { type NoAnswer, whenRead } from '../../engine/judging/readings.ts';
import type { Target } from '../../kubernetes/objects/target.ts';
import { type Moment, probeOf } from '../../timeline/entries.ts';
import type { Timeline } from '../../timeline/timeline.ts';

/** A kubelet's `/runningpods`, by node: the UIDs of our pods, or why there was no answer. */
export type RunningPods = { uids: string[] } | NoAnswer;
export const RUNNING_PODS = probeOf<RunningPods>('running-pods');

export type Expectation = 'present' | 'absent';

/** The pods on a node of which a reading says the opposite of what is expected. Undefined with no answer. */
export function outliers(reading: RunningPods, pods: Target[], expected: Expectation): Target[] | undefined {
  if (!('uids' in reading)) return undefined;
  return pods.filter(({ uid }) => reading.uids.includes(uid) !== (expected === 'present'));
}

export function nodesOf(pods: readonly Target[]): string[] {
  return [...new Set(pods.map(({ node = '' }) => node))].sort();
}

interface Question {
  node: string;
  pods: Target[];
  expected: Expectation;
  since: Moment;
  within: number;
  /** Later readings are about something else. */
  until?: number | undefined;
}

function judgeNode(timeline: Timeline, { node, pods, expected, since, within, until }: Question): Judgement {
  const readings = timeline.readings(RUNNING_PODS, node).filter(({ at }) => at <= (until ?? at));
  const sighting = whenRead(readings, since.notBefore, (value) => {
    const wrong = outliers(value, pods, expected);
    return wrong && wrong.length === 0;
  });
  const lastMiss = readings.findLast(({ notBefore }) => notBefore === sighting.missedAt);
  const wrong = (lastMiss && outliers(lastMiss.value, pods, expected)) ?? [];
  const names = some(wrong.map(({ name }) => name));
  const judgement = judgeDeadline(sighting, {
    since,
    within,
    happened: `the kubelet of ${node} listed ${expected === 'present' ? 'all' : 'none'} of our pods`,
    missed: (after) =>
      expected === 'present'
        ? `the kubelet of ${node} did not list ${names} ${after} after they were Ready`
        : `the kubelet of ${node} still listed ${names} ${after} after the delete request; the deadline is ${formatDuration(within)}`,
    where: { node, pod: wrong[0] },
  });
  const last = readings.at(-1)?.value;
  return judgement.verdict === 'unknown' && last && 'error' in last
    ? unknown(`the kubelet of ${node} did not answer: ${last.error}`, last.remedy)
    : judgement;
}

function judgeNodes(pods: Target[], judge: (node: string, pods: Target[]) => Judgement, summary: string): Judgement {
  const nodes = nodesOf(pods);
  const podsOn = (node: string): Target[] => pods.filter((pod) => pod.node === node);
  return allOf(
    nodes.map((node) => judge(node, podsOn(node))),
    (parts): Held =>
      held(`${plural(nodes.length, 'kubelet')} ${summary} in ${formatDuration(slowest(parts))}`, {
        tookMs: slowest(parts),
        measured: slowestByNode(
          nodes.map((node) => ({ node })),
          parts,
        ),
        evidence: parts.map(({ message }) => message),
      }),
  );
}

export function podsReachRuntime({ pods, deed }: DeedMarks, within: number): Invariant {
  return {
    id: 'pods-reach-runtime',
    guarantee: "a Ready pod is in its kubelet's list of running pods",
    kind: 'deadline',
    allowance: 'kubelet-api',
    judge: ({ timeline }) =>
      afterDeed(timeline, { pods, deed: pods }, (targets, since) =>
        judgeNodes(
          targets,
          (node, onNode) =>
            judgeNode(timeline, {
              node,
              pods: onNode,
              expected: 'present',
              since,
              within,
              until: timeline.marked(deed)?.notBefore,
            }),
          `listed all ${targets.length} pods`,
        ),
      ),
  };
}

export function podsLeaveRuntime(marks: DeedMarks, within: number): Invariant {
  const judgeLeaving = (timeline: Timeline, node: string, pods: Target[], since: Moment): Judgement => {
    const judgement = judgeNode(timeline, { node, pods, expected: 'absent', since, within });
    const sawThem = timeline
      .readings(RUNNING_PODS, node)
      .some(({ value }) => outliers(value, pods, 'present')?.length === 0);
    return judgement.verdict === 'held' && !sawThem
      ? unknown(`the kubelet of ${node} never listed all our pods, so their absence proves nothing`)
      : judgement;
  };
  return {
    id: 'pods-leave-runtime',
    guarantee: "a deleted controller's pods are gone from every kubelet within the deadline",
    kind: 'deadline',
    allowance: 'kubelet-api',
    judge: ({ timeline }) =>
      afterDeed(timeline, marks, (pods, since) =>
        judgeNodes(pods, (node, onNode) => judgeLeaving(timeline, node, onNode, since), 'stopped all their pods'),
      ),
  };
}
