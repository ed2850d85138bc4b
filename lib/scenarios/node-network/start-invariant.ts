import { formatDuration } from '../../base/duration.ts';
import { plural } from '../../base/wording.ts';
import { judgeDeadline } from '../../engine/judging/deadline.ts';
import {
  eachOf,
  held,
  type Invariant,
  type Judgement,
  NOT_REACHED,
  type Recording,
  slowest,
  unknown,
  violated,
} from '../../engine/judging/invariant.ts';
import { outsideCause } from '../../engine/judging/outside-causes.ts';
import { isDeparture, OUR_PODS } from '../../engine/judging/pods.ts';
import type { Pod } from '../../kubernetes/objects/kinds.ts';
import { MAIN_CONTAINER } from '../../kubernetes/objects/ownership.ts';
import { cannotPull, containersOf, podCondition, podState, waitingReason } from '../../kubernetes/objects/pod-state.ts';
import { targetOf } from '../../kubernetes/objects/target.ts';
import type { Moment } from '../../timeline/entries.ts';
import type { World } from '../../timeline/timeline.ts';
import { CHOSEN, isUp, LAST_EVENTS, nodeSubject, PODS_CREATED, probeName } from './record.ts';

const CHECK_SCHEDULER = 'Check that kube-scheduler is running and holds its Lease.';

const wasIgnored = (pod: Pod): boolean => !pod.spec?.nodeName && !podCondition(pod, 'PodScheduled');

type LastEvent = { reason: string; message: string } | null | undefined;

/** Why a pod that did not start says nothing about its node: room, policies and the image are the run's to provide. */
function setupProblem(pod: Pod, event: LastEvent, imageRuns: boolean): Judgement | undefined {
  const ours = (remedy: string): Judgement => unknown(`its test pod was ${podState(pod)}`, remedy);
  if (cannotPull(pod)) return ours('Name an image that every node can pull, with --image.');
  if (podCondition(pod, 'PodScheduled')?.status === 'False' || /^OutOf|^Evicted$/.test(pod.status?.reason ?? '')) {
    return ours('Leave room on the node, and let no policy keep the pod off it.');
  }
  if (event?.reason === 'Pulling') return unknown('it was still pulling the test image', 'Raise node-network.startup.');
  const hasRun = containersOf(pod).some(
    ({ state, lastState, name }) => name !== MAIN_CONTAINER || state?.terminated || lastState?.terminated,
  );
  const isContainerError = /Container(Config)?Error$/.test(waitingReason(pod)?.reason ?? '');
  return hasRun || (isContainerError && !imageRuns)
    ? ours('Name a stock busybox for its architecture, with --image, and let nothing inject containers.')
    : undefined;
}

function judgeNode(recording: Recording, node: string, podName: string, since: Moment, within: number): Judgement {
  const { timeline } = recording;
  const life = timeline.changes(OUR_PODS).filter(({ object }) => object.metadata.name === podName);
  const pod = life.findLast(({ at }) => at <= since.at + within)?.object ?? life[0]?.object;
  if (!pod) return unknown('its test pod was never seen');
  const isStarted = (world: World): boolean =>
    world.objects(OUR_PODS).some((each) => each.metadata.name === podName && isUp(each));
  const event = timeline.readings(LAST_EVENTS, podName).at(-1)?.value;
  const cause = event && event.reason !== 'Scheduled' ? `${event.reason}: ${event.message}` : `it was ${podState(pod)}`;
  const judgement = judgeDeadline(timeline.when([OUR_PODS], isStarted, since.notBefore), {
    since,
    within,
    happened: 'its test pod started',
    missed: (after) =>
      wasIgnored(pod)
        ? `the scheduler had not looked at a pod for it after ${after}`
        : `a pod had not started there after ${after}; ${cause}`,
    where: {
      nodes: [node],
      podUid: pod.metadata.uid,
      remedy: wasIgnored(pod)
        ? CHECK_SCHEDULER
        : "Check that node's network plugin, its free pod addresses and its kubelet's log.",
    },
  });
  if (judgement.verdict === 'held') return judgement;
  const outside = outsideCause(recording, { message: '', pod: targetOf(pod), node });
  if (outside || life.some(isDeparture)) return unknown(outside ?? 'someone else deleted its test pod');
  const imageRuns = timeline.changes(OUR_PODS).some(({ object }) => isUp(object));
  return setupProblem(pod, event, imageRuns) ?? judgement;
}

export function podsStart(within: number): Invariant {
  return {
    id: 'pods-start',
    guarantee: 'on every Ready node, a pod is scheduled, starts and gets an address',
    kind: 'deadline',
    judge(recording) {
      const { timeline } = recording;
      const [chosen, since] = [timeline.marked(CHOSEN)?.value, timeline.marked(PODS_CREATED)];
      if (!chosen || !since) return NOT_REACHED;
      const judged = chosen.nodes.map(
        ({ name }, index) =>
          [nodeSubject(name), [judgeNode(recording, name, probeName(index), since, within)]] as const,
      );
      const judgement = eachOf(judged, (parts) =>
        held(
          `a pod started on each of ${plural(parts.length, 'node')}, the slowest in ${formatDuration(slowest(parts))}`,
          {
            tookMs: slowest(parts),
            measured: Object.fromEntries(chosen.nodes.map(({ name }, index) => [name, parts[index]?.tookMs ?? 0])),
          },
        ),
      );
      if (judgement.verdict === 'violated' && timeline.changes(OUR_PODS).every(({ object }) => wasIgnored(object))) {
        const message = `the scheduler scheduled no pod in ${formatDuration(within)}, and gave no reason`;
        return violated(message, { remedy: CHECK_SCHEDULER, at: since.at + within });
      }
      const waiting = chosen.waiting.map((name) => ({
        ...nodeSubject(name),
        verdict: 'not-judged' as const,
        message: 'it was not sound in an earlier run, and could not be probed in this one',
      }));
      return { ...judgement, unjudged: [...(judgement.unjudged ?? []), ...waiting] };
    },
  };
}
