import { formatDuration } from '../../base/duration.ts';
import { EVICTION_ANSWERS, OUR_BUDGETS } from '../../engine/judging/eviction-record.ts';
import {
  held,
  type Invariant,
  NOT_REACHED,
  type Recording,
  unknown,
  violated,
} from '../../engine/judging/invariant.ts';
import { podCause } from '../../engine/judging/outside-causes.ts';
import { isDeparture, OUR_PODS } from '../../engine/judging/pods.ts';
import { countReady } from '../../kit/availability/counting.ts';
import { CORDONED } from '../../kit/drain/record.ts';
import { OUR_DEPLOYMENTS } from '../../kit/pods/record.ts';
import type { Pod } from '../../kubernetes/objects/kinds.ts';
import { describePod, targetOf } from '../../kubernetes/objects/target.ts';
import type { Change } from '../../timeline/entries.ts';
import { DRAIN_PLAN, nodeProblemOf, outsideChangeTo, TEST_PODS } from './record.ts';

/** A budget binds only evictions, and lags behind any other loss. */
function otherCause(recording: Recording, loss: Change<Pod>): string | undefined {
  const pod = targetOf(loss.object);
  if (!isDeparture(loss)) return `${describePod(pod)} stopped being Ready by itself`;
  const wasEvicted = recording.timeline
    .readings(EVICTION_ANSWERS, pod.uid)
    .some(({ value, notBefore }) => value.outcome === 'accepted' && notBefore <= loss.at);
  return (
    podCause(recording, pod) ??
    (wasEvicted ? undefined : `${describePod(pod)} was deleted, but not by Seatrial's eviction`)
  );
}

export function availabilityHolds(minimum: number): Invariant {
  return {
    id: 'minimum-available',
    guarantee: "a Deployment's healthy pods never fall below its budget's minimum during a drain",
    kind: 'safety',
    judge(recording) {
      const { timeline } = recording;
      const [start, cordon] = [timeline.marked(TEST_PODS), timeline.marked(CORDONED)];
      const node = timeline.marked(DRAIN_PLAN)?.value.node;
      if (!node || !start || !cordon) return NOT_REACHED;
      const counted = { watch: OUR_PODS, counts: () => true, minimum, since: start.at + 1 };
      const [best, worst] = [countReady(timeline, counted, 'best'), countReady(timeline, counted, 'worst')];
      const [dip] = best.dips;
      if (dip) {
        const losses = best.losses.slice(0, best.losses.indexOf(dip.losses[0]) + 1).map(({ change }) => change);
        const fall = `healthy pods fell to ${dip.lowest}, under the budget's minimum of ${minimum}`;
        const cause = [
          nodeProblemOf(timeline, node),
          ...[OUR_BUDGETS, OUR_DEPLOYMENTS].map((watch) => outsideChangeTo(timeline, watch, start.at)),
          ...losses.map((loss) => otherCause(recording, loss)),
        ].find(Boolean);
        if (cause) return unknown(`${cause}, and ${fall}`);
        const evicted = losses.map(({ object }) => object.metadata.name).join(', ');
        const when = `${formatDuration(dip.start.at - cordon.notBefore)} into the drain of ${node.name}`;
        return violated(`${fall}, ${when}. Evicted: ${evicted}`, { at: dip.start.at });
      }
      if (worst.lowest < minimum) {
        return unknown('pods came and went while they were not being watched, so the lowest count is not known');
      }
      if (best.losses.length === 0) return unknown('no pod of ours was seen to go');
      return held(`healthy pods were never fewer than ${worst.lowest}; the minimum is ${minimum}`);
    },
  };
}
