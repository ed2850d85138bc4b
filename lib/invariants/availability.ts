import { formatDuration } from '../base/duration.ts';
import { plural } from '../base/wording.ts';
import type { Pod } from '../objects/kinds.ts';
import { isHealthy, isTerminating, podCondition, podState } from '../objects/pod-state.ts';
import { describePod, targetOf } from '../objects/target.ts';
import type { Change, Gap, Mark } from '../timeline/entries.ts';
import type { Timeline, World } from '../timeline/timeline.ts';
import { judgeDeadline } from './deadline.ts';
import { held, type Invariant, type Judgement, NOT_REACHED, type Recording, unknown, violated } from './invariant.ts';
import { podCause } from './outside-causes.ts';
import { OUR_PODS } from './pods.ts';
import { BEFORE_UPGRADE, UPGRADED } from './upgrade-record.ts';

/** The pods in the run's namespace that have these labels, and how many there are when all is well. */
export interface Replicas {
  labels: Record<string, string>;
  count: number;
}

const isOneOf = ({ labels }: Replicas, { metadata }: Pod): boolean =>
  Object.entries(labels).every(([key, value]) => metadata.labels?.[key] === value);

export const podsOf = (world: World, replicas: Replicas): Pod[] =>
  world.objects(OUR_PODS).filter((pod) => isOneOf(replicas, pod));

export const areAllReady = (world: World, replicas: Replicas): boolean =>
  podsOf(world, replicas).filter(isHealthy).length >= replicas.count;

interface Loss {
  change: Change<Pod>;
  /** How many were Ready after it. */
  left: number;
}

/** Each time from `since` on that one of the pods stopped counting as Ready. */
function lossesOf(timeline: Timeline, replicas: Replicas, since: number): Loss[] {
  const ready = new Set<string>();
  return timeline.changes(OUR_PODS).flatMap((change) => {
    const { object, at } = change;
    if (change.change !== 'deleted' && isOneOf(replicas, object) && isHealthy(object)) {
      ready.add(object.metadata.uid);
      return [];
    }
    return ready.delete(object.metadata.uid) && at >= since ? [{ change, left: ready.size }] : [];
  });
}

const overlaps = (change: Change, gap: Gap): boolean => change.at > gap.notBefore && change.notBefore <= gap.at;

/** How many were Ready on both sides of a gap, with a condition whose own time shows that it never changed. */
function steadyThrough(timeline: Timeline, replicas: Replicas, gap: Gap): number {
  const readySince = (pod: Pod): string | undefined => podCondition(pod, 'Ready')?.lastTransitionTime;
  const lasted = (pod: Pod): boolean =>
    timeline
      .life(OUR_PODS, pod.metadata.uid)
      .filter((change) => overlaps(change, gap))
      .every(
        ({ change, object }) => change !== 'deleted' && isHealthy(object) && readySince(object) === readySince(pod),
      );
  return podsOf(timeline.worldAt(gap.notBefore), replicas).filter(isHealthy).filter(lasted).length;
}

function judgeAvailable(recording: Recording, replicas: Replicas, minimum: number, from: Mark): Judgement {
  const { timeline } = recording;
  const since = timeline.marked(from)?.notBefore;
  if (since === undefined) return NOT_REACHED;
  // Other people's evictions and replaced nodes are what an upgrade is made of, so then they excuse nothing.
  const isExcusable = from.name !== BEFORE_UPGRADE.name;
  const atFirst = podsOf(timeline.worldAt(since - 1), replicas).filter(isHealthy).length;
  if (atFirst < minimum) return unknown(`only ${atFirst} of the pods were Ready before the disruption`);
  const gaps = timeline.gaps(OUR_PODS, since);
  const losses = lossesOf(timeline, replicas, since);
  // The list that ends a gap shows its changes in no particular order.
  const seen = losses.filter(({ change }) => !gaps.some((gap) => overlaps(change, gap)));
  const dip = seen.find(({ left }) => left < minimum);
  if (dip) {
    const { object, at } = dip.change;
    const earlier = losses.filter(({ change }) => change.at <= at);
    const cause = earlier.map(({ change }) => podCause(recording, targetOf(change.object))).find(Boolean);
    if (cause && isExcusable) return unknown(cause);
    const pod = targetOf(object);
    const fate = dip.change.change === 'deleted' || isTerminating(object) ? 'was deleted' : 'stopped being Ready';
    const tally = `${dip.left} of ${plural(replicas.count, 'pod')} were Ready; the minimum is ${minimum}`;
    return violated(`${describePod(pod)} ${fate}, after which ${tally}`, { pod: isExcusable ? pod : undefined, at });
  }
  const steady = gaps.map((gap) => steadyThrough(timeline, replicas, gap));
  if (steady.some((count) => count < minimum)) return unknown('the pods changed while they were not being watched');
  if ((timeline.syncedAt(OUR_PODS) ?? 0) < since) return unknown('the pods were not seen after the disruption');
  const fewest = Math.min(atFirst, ...seen.map(({ left }) => left), ...steady);
  return held(`at least ${fewest} of ${plural(replicas.count, 'pod')} were Ready throughout`);
}

/** From the start of the deed under `from` until the timeline closes. */
export function staysAvailable(replicas: Replicas, { minimum, from }: { minimum: number; from: Mark }): Invariant {
  return {
    id: 'stays-available',
    guarantee: `at least ${minimum} of the ${plural(replicas.count, 'pod')} stay Ready`,
    kind: 'safety',
    judge: (recording) => judgeAvailable(recording, replicas, minimum, from),
  };
}

/** The clock starts when the deed under `after` ends. Unless that is an upgrade, it must have cost a pod its readiness. */
export function recovers(replicas: Replicas, { after, within }: { after: Mark; within: number }): Invariant {
  return {
    id: 'recovers',
    guarantee: 'all the pods are Ready again within the deadline',
    kind: 'deadline',
    judge({ timeline }) {
      const deed = timeline.marked(after);
      if (!deed) return NOT_REACHED;
      // When the deed ends its effect may still be on its way here, and the pods would seem to have recovered already.
      const caughtUp = timeline.entries.find(({ type, at }) => type === 'synced' && at >= deed.at);
      const upToThen = new Set(timeline.entries.slice(0, caughtUp && timeline.entries.indexOf(caughtUp)));
      const losses = lossesOf(timeline, replicas, deed.notBefore);
      const loss = losses.findLast(({ change }) => upToThen.has(change)) ?? losses[0];
      if (!loss && after.name !== UPGRADED.name) return unknown('none of the pods was disrupted');
      const from = Math.max(deed.at, (loss?.change.at ?? 0) + 1);
      const last = podsOf(timeline.worldAt(), replicas);
      const stuck = last.find((pod) => !isHealthy(pod) && !isTerminating(pod));
      const why = stuck ? `: ${describePod(targetOf(stuck))} is ${podState(stuck)}` : '';
      const all = plural(replicas.count, 'pod');
      return judgeDeadline(
        timeline.when([OUR_PODS], (world) => areAllReady(world, replicas), from),
        {
          since: { notBefore: deed.at, at: deed.at },
          within,
          happened: `${all} were Ready again`,
          missed: (waited) =>
            `fewer than ${all} were Ready ${waited} after the disruption; the deadline is ${formatDuration(within)}${why}`,
          where: { pod: stuck && targetOf(stuck) },
        },
      );
    },
  };
}
