import { formatDuration } from '../../../base/duration.ts';
import { plural } from '../../../base/wording.ts';
import { judgeDeadline } from '../../../engine/judging/deadline.ts';
import { held, type Judgement, unknown, violated } from '../../../engine/judging/invariant.ts';
import { NEW_WORKLOAD } from '../../../kit/availability/baseline.ts';
import { causeOfShortfall, namePod } from '../../../kit/availability/causes.ts';
import {
  endOf,
  isRemoval,
  type Lives,
  lastBy,
  livePodsAt,
  type WorkloadLife,
  type WorkloadPod,
} from '../../../kit/availability/lives.ts';
import { during, indexAt, type Series, valueAt } from '../../../kit/availability/series.ts';
import { isUp } from '../../../kit/availability/transitions.ts';
import { BARE_POD, STATIC_POD } from '../../../kit/availability/workloads.ts';
import type { Pod } from '../../../kubernetes/objects/kinds.ts';
import { isReady, wasDisrupted } from '../../../kubernetes/objects/pod-state.ts';
import { describeSubject } from '../../../kubernetes/objects/subject.ts';
import type { Moment } from '../../../timeline/entries.ts';
import { hasOwnScale, rolloutOutOfScope } from './excuses.ts';
import type { Replay } from './replay.ts';
import type { Replays } from './shortages.ts';

/** One wait for the workloads to have their pods back. It ended just after a list. */
export interface Wait {
  /** As in "before node-drain". */
  occasion: string;
  due: Moment;
  over: Moment;
  within: number;
}

/** How the workload had left the scope by then, if it had, as in "was deleted". */
export function departureOf(lives: Lives, life: WorkloadLife, time: number): string | undefined {
  const [namespace, controller] = [lastBy(life.namespace, time), lastBy(life.controllers, time)];
  if (namespace && isRemoval(namespace)) return 'was deleted with its namespace';
  if (hasOwnScale(life) && controller && isRemoval(controller) && !valueAt(life.intents, time)?.wanted)
    return 'was deleted';
  const rollout = rolloutOutOfScope(lives, life);
  if (rollout?.isReady && rollout.at <= time) return 'was rolled out to pods that do not match the selector';
  const { kind } = life.subject;
  if ((kind !== BARE_POD && kind !== STATIC_POD) || livePodsAt(life, time).length > 0) return undefined;
  if (kind === STATIC_POD) return 'was removed from its nodes';
  const last = life.pods.findLast(({ changes: [first] }) => first.at <= time);
  const end = last && endOf(last);
  if (!end || wasDisrupted(end.object) || lives.unseen.has(end)) return undefined;
  return isRemoval(end) ? 'was deleted' : end.object.status?.phase === 'Succeeded' ? 'ran to completion' : undefined;
}

/** The pods that were evicted, preempted or lost by then, and were not replaced. */
function unreplacedAt({ pods }: WorkloadLife, time: number): Pod[] {
  const events = pods.flatMap((pod): { at: number; lost?: Pod }[] => {
    const [created, end] = [{ at: pod.changes[0].at }, endOf(pod)];
    return end && wasDisrupted(end.object) ? [created, { at: end.at, lost: end.object }] : [created];
  });
  const lost: Pod[] = [];
  for (const event of events.filter(({ at }) => at <= time).sort((a, b) => a.at - b.at)) {
    if (event.lost) lost.push(event.lost);
    else lost.shift();
  }
  return lost;
}

interface RequiredPods {
  required: number;
  /** Undefined when its scale is not known. */
  wanted: number | undefined;
}

/** The ready pods that it must have. A scale-down lowers that; a scale-up raises it once the new pods have been Ready. */
function requiredAt(replay: Replay, life: WorkloadLife, over: Moment): RequiredPods {
  const { baseline, intents, subject } = life;
  const attained = valueAt(replay.of(life).attainedOverTime, over.at) ?? 0;
  const scale = valueAt(intents, over.at)?.wanted;
  // Another kind of controller may have left its ReplicaSets at 0 by mistake.
  const wanted = hasOwnScale(life) ? scale : scale || undefined;
  if (wanted !== undefined) return { required: Math.min(wanted, Math.max(baseline.ready, attained)), wanted };
  const had = baseline.ready || attained;
  return { required: subject.kind === STATIC_POD ? Math.min(had, livePodsAt(life, over.at).length) : had, wanted };
}

/** Pods that were failing at the start count once they have been Ready all through a wait. */
function recoveredPodsIn({ pods }: WorkloadLife, { due, over }: Wait): number {
  const stayedUp = ({ changes }: WorkloadPod): boolean =>
    changes.slice(Math.max(0, indexAt(changes, due.at)), indexAt(changes, over.at) + 1).every(isUp);
  return pods.filter((pod) => pod.wasFailing && stayedUp(pod)).length;
}

/** Whether a workload had its ready pods back by the end of one wait. */
export function judgeRecovery(replays: Replays, life: WorkloadLife, wait: Wait): Judgement {
  const { occasion, due, over, within } = wait;
  if (departureOf(replays.lives, life, over.at)) return held('');
  const { required, wanted } = requiredAt(replays.best, life, over);
  const recovered = recoveredPodsIn(life, wait);
  const counts = replays.best
    .of(life)
    .stableOverTime.flatMap((point) => (point.at <= over.at ? { ...point, value: point.value + recovered } : []));
  const ready = counts.at(-1)?.value ?? 0;
  const isNew = life.baseline === NEW_WORKLOAD || life.baseline.wanted === 0;
  const pods = livePodsAt(life, over.at);
  const refusal = replays.refusals.get(describeSubject(life.subject));
  if (isNew && wanted && counts.every(({ value }) => value === 0)) {
    const { cause, remedy } = causeOfShortfall(pods, refusal);
    return unknown(`was deployed during the run, and had no ready pod yet ${occasion}; ${cause}`, remedy);
  }
  if (ready < required) return judgeShortfall(life, wait, { required, wanted, counts, pods, refusal });
  if (ready < requiredAt(replays.worst, life, over).required) {
    const { cause, remedy } = causeOfShortfall(pods, undefined);
    return unknown(`may have lost a pod that was first Ready during a gap in the recording; ${cause}`, remedy);
  }
  const enough = during(counts, { notBefore: due.at, at: over.at }).find(({ value }) => value >= required);
  const reached = { ...due, at: Math.max(due.at, enough?.at ?? 0) };
  return judgeDeadline({ reached }, { since: due, within, happened: `was ready ${occasion}`, missed: String });
}

type PodsAtDeadline = RequiredPods & { counts: Series<number>; pods: Pod[]; refusal: string | undefined };

function judgeShortfall(life: WorkloadLife, wait: Wait, state: PodsAtDeadline): Judgement {
  const { occasion, due, over, within } = wait;
  const { required, wanted, counts, pods, refusal } = state;
  const ready = counts.at(-1)?.value ?? 0;
  const since = counts[counts.findLastIndex(({ value }) => value >= required) + 1]?.at ?? 0;
  const lost = wanted === undefined ? unreplacedAt(life, over.at) : [];
  const shortfall = `had ${ready} of ${plural(required, 'pod')} ready ${occasion}`;
  if (wanted === undefined && lost.length === 0 && pods.every(isReady)) {
    return unknown(
      `${shortfall}; its pods are gone, and it is not known whether that was deliberate`,
      'Check that its controller or operator meant to remove them.',
    );
  }
  const [evicted] = lost;
  const podUid = (pods.find((pod) => !isReady(pod)) ?? evicted)?.metadata.uid;
  if (life.subject.kind === BARE_POD && evicted) {
    return violated(`${namePod(evicted)} was evicted or lost, and has no controller to re-create it`, {
      remedy: 'Create it again, and run it under a Deployment or a StatefulSet.',
      podUid,
      at: since,
    });
  }
  const { cause, remedy } = causeOfShortfall(pods, refusal);
  const isRolling = during(life.intents, { notBefore: due.at, at: over.at }).some(({ value }) => value.rollout);
  const hasGained = counts.some(({ at, value }, index) => at > due.at && value > (counts[index - 1]?.value ?? 0));
  if (isRolling && hasGained)
    return unknown(`${shortfall}, and was still rolling out; ${cause}`, 'Let the rollout end, or raise the deadline.');
  if (since > due.at && over.notBefore - since < within) {
    return unknown(
      `${shortfall}, but had been short of pods for only ${formatDuration(over.at - since)}; ${cause}`,
      remedy,
    );
  }
  const waited = over.notBefore - due.at;
  if (waited < within) return unknown(`${shortfall}; ${cause}`, remedy);
  const nodes = [...new Set(pods.flatMap((pod) => (isReady(pod) ? [] : (pod.spec?.nodeName ?? []))))];
  return violated(`${shortfall}, after ${formatDuration(waited)}; ${cause}`, {
    remedy,
    podUid,
    nodes,
    at: due.at + within,
  });
}
