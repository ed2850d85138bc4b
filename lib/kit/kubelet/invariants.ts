import { formatDuration } from '../../base/duration.ts';
import { plural } from '../../base/wording.ts';
import { judgeDeadline } from '../../engine/judging/deadline.ts';
import {
  allOf,
  type Finding,
  held,
  type Invariant,
  type Judgement,
  NOT_REACHED,
  type Recording,
  unknown,
  violated,
  type Wording,
} from '../../engine/judging/invariant.ts';
import { isLeaving } from '../../engine/judging/node-record.ts';
import { isDeparture, judgePodsSurvive, OUR_PODS } from '../../engine/judging/pods.ts';
import type { Pod } from '../../kubernetes/objects/kinds.ts';
import { isNodeReady } from '../../kubernetes/objects/node-state.ts';
import { ROLE_LABEL } from '../../kubernetes/objects/ownership.ts';
import { cannotPull, isHealthy, isReady, podState, readySince } from '../../kubernetes/objects/pod-state.ts';
import { describePod, type Target, targetOf } from '../../kubernetes/objects/target.ts';
import type { Change, Mark, Moment } from '../../timeline/entries.ts';
import type { Timeline, World } from '../../timeline/timeline.ts';
import {
  EARLIER_STARTS,
  KUBELET_BACK,
  KUBELET_RESTART,
  KUBELET_STARTS,
  NEWCOMER,
  NEWCOMER_CREATED,
  READY_PODS,
  RESTART_DOUBT,
  RESTART_HELD,
  RESTARTED_NODE,
  UNPROBED,
  UNREADY_PODS,
} from './record.ts';

const podsOf = (timeline: Timeline, ...marks: Mark<Target[]>[]): Target[] =>
  marks.flatMap((mark) => timeline.marked(mark)?.value ?? []);

function judgeReturn({ timeline, after }: Recording, within: number): Judgement {
  const node = timeline.marked(RESTARTED_NODE)?.value;
  const restart = timeline.marked(KUBELET_RESTART);
  if (!node || !restart || !timeline.marked(KUBELET_BACK)) return NOT_REACHED;
  const now = after?.nodes[node.name];
  if (now === undefined) return unknown(`node ${node.name} could not be read after the restart`);
  if (now?.metadata.uid !== node.uid || isLeaving(now)) return unknown(`someone else took node ${node.name}`);

  const kubelet = `the kubelet of ${node.name}`;
  const earlier = timeline.marked(EARLIER_STARTS)?.value ?? [];
  const start = timeline.changes(KUBELET_STARTS).find(({ object }) => !earlier.includes(object.metadata.uid));
  if (!isNodeReady(now)) {
    const fate = start ? 'started again' : `did not come back within ${formatDuration(within)} of its restart`;
    return violated(`${kubelet} ${fate}, ${start ? 'but' : 'and'} its node is not Ready`, { at: after?.takenAt });
  }
  if (start && timeline.marked(KUBELET_BACK)?.value) {
    const tookMs = Math.max(0, start.at - restart.notBefore);
    return held(`${kubelet} started again after ${formatDuration(tookMs)}`, { tookMs });
  }
  const { message, remedy } = unseenStart(kubelet, within, timeline.marked(RESTART_DOUBT)?.value);
  return unknown(message, remedy);
}

export const unseenStart = (kubelet: string, within: number, doubt: string | undefined) => ({
  message: `${kubelet} was not seen to start within ${formatDuration(within)}: it was not restarted, or is not back${doubt ? ` (${doubt})` : ''}`,
  remedy: `Check that ${kubelet} is running, that a hook really restarts it, and that its Starting event is not dropped.`,
});

export function kubeletReturns(within: number): Invariant {
  return {
    id: 'kubelet-returns',
    guarantee: 'a restarted kubelet starts again within the deadline, and its node is Ready',
    kind: 'deadline',
    judge: (recording) => judgeReturn(recording, within),
  };
}

/** Nothing is judged unless the restart is proved. Then a node that was not Ready for a time is its effect, and no excuse. */
function afterRestart(judge: (timeline: Timeline, restart: Moment) => Judgement): Invariant['judge'] {
  return (recording) => {
    const { timeline, after } = recording;
    const node = timeline.marked(RESTARTED_NODE)?.value.name;
    const restart = timeline.marked(KUBELET_RESTART);
    if (!node || !restart) return NOT_REACHED;
    if (judgeReturn(recording, 0).verdict !== 'held') return unknown(`the kubelet of ${node} was not seen to return`);
    const judgement = judge(timeline, restart);
    if (judgement.verdict !== 'violated') return judgement;
    const kubeletVersion = after?.nodes[node]?.status?.nodeInfo?.kubeletVersion;
    const blame = ({ pod, ...finding }: Finding): Finding => ({
      ...finding,
      kubeletVersion,
      pod: pod && { ...pod, node: undefined },
    });
    return { ...judgement, findings: judgement.findings.map(blame) };
  };
}

export const podsKeepContainers: Invariant = {
  id: 'pods-keep-containers',
  guarantee: 'a pod keeps its UID and its containers while its kubelet restarts',
  kind: 'safety',
  judge: afterRestart((timeline, { notBefore }) =>
    judgePodsSurvive(timeline, podsOf(timeline, READY_PODS, UNREADY_PODS), { since: notBefore, cause: 'the restart' }),
  ),
};

const readyWord = (ready: boolean): string => (ready ? 'Ready' : 'not Ready');

function judgeReadiness(timeline: Timeline, pod: Target, ready: boolean, since: number): Judgement {
  const life = timeline.life(OUR_PODS, pod.uid);
  const before = life.findLast(({ at }) => at <= since)?.object;
  if (!before || isReady(before) !== ready) {
    return unknown(`${describePod(pod)} was ${readyWord(!ready)} before the restart`);
  }
  const later = life.filter(({ at }) => at > since);
  const staying = later.filter((change) => !isDeparture(change));
  // Inside a gap, only the condition's own time shows that it went and came back.
  const isFlip = ({ change, object }: Change<Pod>): boolean =>
    isReady(object) !== ready || (change === 'listed' && readySince(object) !== readySince(before));
  const flip = staying.find(isFlip);
  if (!flip) {
    if (staying.length < later.length) return unknown(`${describePod(pod)} was deleted`);
    const isSeen = (timeline.syncedAt(OUR_PODS) ?? 0) > since;
    return isSeen ? held('') : unknown(`${describePod(pod)} was not seen again after the restart`);
  }
  const back = staying.slice(staying.indexOf(flip)).find(({ object }) => isReady(object) === ready);
  const isLive = flip.notBefore === flip.at;
  const span = back && isLive && back !== flip ? formatDuration(back.at - flip.at) : 'a time';
  const what = back ? `was ${readyWord(!ready)} for ${span}` : `became ${readyWord(!ready)} for good`;
  const when = `${isLive ? '' : 'at most '}${formatDuration(flip.at - since)} after the restart`;
  return violated(`${describePod(pod)} ${what}, ${when}`, { pod, at: flip.at });
}

function readinessLasts(wording: Wording, podsIn: (timeline: Timeline) => Target[], ready: boolean): Invariant {
  return {
    ...wording,
    kind: 'safety',
    judge: afterRestart((timeline, { notBefore }) =>
      allOf(
        podsIn(timeline).map((pod) => judgeReadiness(timeline, pod, ready, notBefore)),
        ({ length }) => held(`${plural(length, 'pod')} stayed ${ready ? 'Ready' : 'unready'}`),
      ),
    ),
  };
}

const isUnprobed = (timeline: Timeline, { uid }: Target): boolean =>
  timeline.life(OUR_PODS, uid).some(({ object }) => object.metadata.labels?.[ROLE_LABEL] === UNPROBED);

export const podsStayReady = readinessLasts(
  { id: 'pods-stay-ready', guarantee: 'a healthy pod stays Ready while its kubelet restarts' },
  (timeline) => podsOf(timeline, READY_PODS).filter((pod) => !isUnprobed(timeline, pod)),
  true,
);

/** Apart from the others, since a known issue excuses a whole invariant, and one about probes must not excuse this. */
export const unprobedPodsStayReady = readinessLasts(
  { id: 'unprobed-pods-stay-ready', guarantee: 'a pod with no readiness probe stays Ready while its kubelet restarts' },
  (timeline) => podsOf(timeline, READY_PODS).filter((pod) => isUnprobed(timeline, pod)),
  true,
);

export const unreadyPodsStayUnready = readinessLasts(
  { id: 'unready-pods-stay-unready', guarantee: 'a pod that fails its readiness probe does not turn Ready' },
  (timeline) => podsOf(timeline, UNREADY_PODS),
  false,
);

export function hasReadiness(world: World, { uid }: Target, ready: boolean): boolean {
  return world.objects(OUR_PODS).some((pod) => pod.metadata.uid === uid && isReady(pod) === ready);
}

/** Where a moment's flip is a known issue, this still tells when it lasts. */
export function readinessSettles(within: number): Invariant {
  const judgeOne = (timeline: Timeline, pod: Target, ready: boolean, since: Moment): Judgement =>
    judgeDeadline(
      timeline.when([OUR_PODS], (world) => hasReadiness(world, pod, ready), since.at),
      {
        since,
        within,
        where: { pod },
        happened: `${describePod(pod)} was ${readyWord(ready)} again`,
        missed: (after) => `${describePod(pod)} was not ${ready ? 'Ready' : 'unready'} again ${after} after the hold`,
      },
    );
  return {
    id: 'readiness-settles',
    guarantee: 'after the restart, every pod is Ready or unready as before within the deadline',
    kind: 'deadline',
    judge: afterRestart((timeline) => {
      const since = timeline.marked(RESTART_HELD);
      if (!since) return NOT_REACHED;
      return allOf(
        [
          ...podsOf(timeline, READY_PODS).map((pod) => judgeOne(timeline, pod, true, since)),
          ...podsOf(timeline, UNREADY_PODS).map((pod) => judgeOne(timeline, pod, false, since)),
        ],
        ({ length }) => held(`${plural(length, 'pod')} ended as they began`),
      );
    }),
  };
}

const newcomerIn = (world: World): Pod | undefined =>
  world.objects(OUR_PODS).find(({ metadata }) => metadata.labels?.[ROLE_LABEL] === NEWCOMER);

export function hasNewcomerStarted(world: World): boolean {
  const pod = newcomerIn(world);
  return pod !== undefined && isHealthy(pod);
}

/** Room and images are ours to see to. */
function isHeldUpElsewhere(pod: Pod): boolean {
  return !pod.spec?.nodeName || /^OutOf/.test(pod.status?.reason ?? '') || cannotPull(pod);
}

export function newPodStarts(within: number): Invariant {
  return {
    id: 'new-pod-starts',
    guarantee: 'a restarted kubelet starts a new pod within the deadline',
    kind: 'deadline',
    judge: afterRestart((timeline) => {
      const since = timeline.marked(NEWCOMER_CREATED);
      if (!since) return NOT_REACHED;
      const sighting = timeline.when([OUR_PODS], hasNewcomerStarted, since.notBefore);
      const last = newcomerIn(timeline.worldAt(sighting.missedAt));
      const judgement = judgeDeadline(sighting, {
        since,
        within,
        where: { pod: last && targetOf(last) },
        happened: 'a new pod was Ready',
        missed: (after) => `${last && describePod(targetOf(last))} was ${last && podState(last)} after ${after}`,
      });
      if (judgement.verdict !== 'violated') return judgement;
      if (!last) return unknown('the new pod was deleted by someone else');
      return isHeldUpElsewhere(last) ? unknown(`${describePod(targetOf(last))} was ${podState(last)}`) : judgement;
    }),
  };
}
