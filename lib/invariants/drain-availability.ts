import { formatDuration } from '../base/duration.ts';
import type { Pod } from '../objects/kinds.ts';
import { describePod, targetOf } from '../objects/target.ts';
import type { Change } from '../timeline/entries.ts';
import { CORDONED, DRAIN_SITE, mishapOf, RESIDENTS, tamperingWith } from './drain-record.ts';
import { EVICTION_ANSWERS, OUR_BUDGETS } from './eviction-record.ts';
import { countsOf } from './healthy-counts.ts';
import { held, type Invariant, NOT_REACHED, type Recording, unknown, violated } from './invariant.ts';
import { podCause } from './outside-causes.ts';
import { isDeparture } from './pods.ts';
import { OUR_DEPLOYMENTS } from './workload-record.ts';

/** A budget binds only evictions, and lags behind any other loss. */
function otherCause(recording: Recording, loss: Change<Pod>): string | undefined {
  const pod = targetOf(loss.object);
  if (!isDeparture(loss)) return `${describePod(pod)} stopped being Ready by itself`;
  const wasEvicted = recording.timeline
    .readings(EVICTION_ANSWERS, pod.uid)
    .some(({ value, notBefore }) => value.outcome === 'accepted' && notBefore <= loss.at);
  return (
    podCause(recording, pod) ?? (wasEvicted ? undefined : `${describePod(pod)} went with no eviction of ours seen`)
  );
}

export function availabilityHolds(minimum: number): Invariant {
  return {
    id: 'minimum-available',
    guarantee: "a Deployment's healthy pods never fall below its budget's minimum during a drain",
    kind: 'safety',
    judge(recording) {
      const { timeline } = recording;
      const [start, cordon] = [timeline.marked(RESIDENTS), timeline.marked(CORDONED)];
      const node = timeline.marked(DRAIN_SITE)?.value.node;
      if (!node || !start || !cordon) return NOT_REACHED;
      const counts = countsOf(timeline).filter(({ at }) => at > start.at);
      const dip = counts.find(({ healthy }) => healthy < minimum);
      if (dip) {
        const losses = counts.slice(0, counts.indexOf(dip) + 1).flatMap((count) => count.losses);
        const fall = `healthy pods fell to ${dip.healthy}, under the budget's minimum of ${minimum}`;
        const cause = [
          mishapOf(timeline, node),
          ...[OUR_BUDGETS, OUR_DEPLOYMENTS].map((watch) => tamperingWith(timeline, watch, start.at)),
          ...losses.map((loss) => otherCause(recording, loss)),
        ].find(Boolean);
        if (cause) return unknown(`${cause}, and ${fall}`);
        const evicted = losses.map(({ object }) => object.metadata.name).join(', ');
        const when = `${formatDuration(dip.at - cordon.notBefore)} into the drain of ${node.name}`;
        return violated(`${fall}, ${when}. Evicted: ${evicted}`, { at: dip.at });
      }
      if (counts.some(({ atLeast }) => atLeast < minimum)) {
        return unknown('pods came and went while they were not being watched, so the lowest count is not known');
      }
      if (!counts.some(({ losses }) => losses.length > 0)) return unknown('no pod of ours was seen to go');
      const lowest = Math.min(...counts.map(({ atLeast }) => atLeast));
      return held(`healthy pods were never fewer than ${lowest}; the minimum is ${minimum}`);
    },
  };
}
