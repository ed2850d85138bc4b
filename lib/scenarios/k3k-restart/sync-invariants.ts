import { formatDuration } from '../../base/duration.ts';
import { plural } from '../../base/wording.ts';
import { judgeDeadline } from '../../engine/judging/deadline.ts';
import {
  allOf,
  held,
  type Invariant,
  type Judgement,
  NOT_REACHED,
  slowest,
  unknown,
  violated,
} from '../../engine/judging/invariant.ts';
import { isHealthy, isTerminating, podState } from '../../kubernetes/objects/pod-state.ts';
import { describePod, targetOf } from '../../kubernetes/objects/target.ts';
import type { Moment } from '../../timeline/entries.ts';
import type { Timeline } from '../../timeline/timeline.ts';
import { TRACKING_KEYS, trackingOf } from './objects.ts';
import {
  HOST_PODS,
  hasUpdatedLabel,
  LABEL_UPDATE,
  NEW_PODS,
  NEW_PODS_MADE,
  type NewPod,
  runsOnBothSides,
  sidesOf,
  TWINS,
  type Twins,
  UPDATED_LABEL,
  VIRTUAL_PODS,
} from './record.ts';
import { unlessServerRestarted } from './restart-invariants.ts';

function afterUpdate(timeline: Timeline, judge: (twins: Twins, update: Moment) => Judgement): Judgement {
  const [twins, update] = [timeline.marked(TWINS)?.value[0], timeline.marked(LABEL_UPDATE)];
  return twins && update ? judge(twins, update) : NOT_REACHED;
}

export function labelReachesHost(within: number): Invariant {
  return unlessServerRestarted({
    id: 'label-reaches-host',
    guarantee: 'a label put on a virtual pod reaches its host pod in time',
    kind: 'deadline',
    judge: ({ timeline }) =>
      afterUpdate(timeline, (twins, since) =>
        judgeDeadline(
          timeline.when([HOST_PODS], (world) => hasUpdatedLabel(world, twins), since.notBefore),
          {
            since,
            within,
            happened: 'the host pod had the label',
            missed: (after) =>
              `host ${describePod(twins.host)} did not have the label ${UPDATED_LABEL} ${after} after the update; the deadline is ${formatDuration(within)}`,
            where: { pod: twins.host, watch: HOST_PODS },
          },
        ),
      ),
  });
}

/** From the host pod's first sighting, since an agent updates a pod for reasons of its own too. */
function judgeTracking(timeline: Timeline, { host }: Twins, update: Moment): Judgement {
  const life = timeline.life(HOST_PODS, host.uid);
  const [first] = life;
  if (!first) return unknown(`host ${describePod(host)} was never seen`);
  const keys = trackingOf(first.object);
  for (const { object } of life) {
    const now = trackingOf(object);
    const lost = [...keys].filter(([key, value]) => now.get(key) !== value).map(([key]) => key);
    // No node or pod is named as the place: no outside disruption rewrites a pod's labels.
    if (lost.length > 0) return violated(`an update cost host ${describePod(host)} its ${lost.join(', ')}`);
  }
  const absent = TRACKING_KEYS.find((key) => !keys.has(key));
  if (absent) return unknown(`host ${describePod(host)} had no ${absent} when it was first seen`);
  if (!life.some(({ object }) => object.metadata.labels?.[UPDATED_LABEL])) {
    return unknown('the update was not seen to reach the host pod');
  }
  if (life.some(({ change, at }) => change === 'listed' && at >= update.notBefore)) {
    return unknown('the host pod changed during a gap in the recording');
  }
  return held(`the host pod kept its ${[...keys.keys()].join(', ')}`);
}

export const trackingKeysSurvive: Invariant = {
  id: 'tracking-keys-survive',
  guarantee: "a host pod keeps k3k's labels and annotations when its virtual pod is updated",
  kind: 'safety',
  judge: ({ timeline }) => afterUpdate(timeline, (twins, update) => judgeTracking(timeline, twins, update)),
};

/** The agent writes the host's refusal into the virtual pod's status. */
const HOST_REFUSED = /quota|admission|PodSecurity/i;

/** A full, slow or strict host is not the agent's fault. */
function hostIsToBlame(timeline: Timeline, pod: NewPod, deadline: number): string | undefined {
  const { virtual, host } = sidesOf(timeline.worldAt(deadline), pod);
  if (host && !isHealthy(host) && !isTerminating(host)) {
    return `it made host ${describePod(targetOf(host))}, which was ${podState(host)} at the deadline`;
  }
  const wasRefused = virtual && HOST_REFUSED.test(virtual.status?.message ?? '');
  return wasRefused ? `virtual pod ${pod.name} was ${podState(virtual)}` : undefined;
}

function judgeNewPod(timeline: Timeline, pod: NewPod, since: Moment, within: number): Judgement {
  const sighting = timeline.when([VIRTUAL_PODS, HOST_PODS], (world) => runsOnBothSides(world, pod), since.notBefore);
  const { virtual, host } = sidesOf(timeline.worldAt(), pod);
  const states = `${virtual ? podState(virtual) : 'missing'} in the virtual cluster, ${host ? podState(host) : 'missing'} on the host`;
  const judgement = judgeDeadline(sighting, {
    since,
    within,
    happened: `the new pod on ${pod.node} ran on both sides`,
    missed: (after) =>
      `the new pod on ${pod.node} did not run on both sides ${after} after it was created (last seen ${states}); the deadline is ${formatDuration(within)}`,
    where: { node: pod.node },
  });
  const excuse = judgement.verdict === 'violated' && hostIsToBlame(timeline, pod, since.at + within);
  return excuse ? unknown(`the agent on ${pod.node} could not be tested: ${excuse}`) : judgement;
}

export function newPodsRun(within: number): Invariant {
  return unlessServerRestarted({
    id: 'new-pods-run',
    guarantee: 'the restarted agents run a new pod, and report it Ready, in time',
    kind: 'deadline',
    judge({ timeline }) {
      const [pods, made] = [timeline.marked(NEW_PODS), timeline.marked(NEW_PODS_MADE)];
      if (!pods || !made) return NOT_REACHED;
      return allOf(
        pods.value.map((pod) => judgeNewPod(timeline, pod, made, within)),
        (parts) => {
          const tookMs = slowest(parts);
          return held(`${plural(parts.length, 'new pod')} ran on both sides in ${formatDuration(tookMs)}`, { tookMs });
        },
      );
    },
  });
}
