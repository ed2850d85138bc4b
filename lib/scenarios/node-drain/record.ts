import { ALL_NODES, isLeaving } from '../../engine/judging/node-record.ts';
import { OUR_PODS } from '../../engine/judging/pods.ts';
import { TARGET_NODE } from '../../kit/drain/record.ts';
import type { Node } from '../../kubernetes/objects/kinds.ts';
import { CORDON_TAINT, isNodeReady, readyCondition, type Toleration } from '../../kubernetes/objects/node-state.ts';
import { isHealthy } from '../../kubernetes/objects/pod-state.ts';
import type { Target } from '../../kubernetes/objects/target.ts';
import type { Mark } from '../../timeline/entries.ts';
import { type Change, markOf, type Watch } from '../../timeline/entries.ts';
import type { Timeline, World } from '../../timeline/timeline.ts';

export interface DrainPlan {
  node: Target;
  /** The other nodes that our pods may move to. */
  havens: Target[];
  /** For the node's own taints, when it is in a dedicated pool. */
  tolerations: Toleration[];
}

export const DRAIN_PLAN = TARGET_NODE as Mark<DrainPlan>;
/** Our Deployment's pods just before the cordon. */
export const TEST_PODS = markOf<Target[]>('residents');
export const UNCORDONED = markOf('uncordon');

export function isSchedulable({ spec }: Node): boolean {
  return !spec?.unschedulable && !spec?.taints?.some(({ key }) => key === CORDON_TAINT);
}

export function nodeIn(world: World, { uid }: Target): Node | undefined {
  return world.objects(ALL_NODES).find(({ metadata }) => metadata.uid === uid);
}

/** How many pods of ours that were not there before the drain are healthy on other nodes. */
export function replacementsIn(world: World, testPods: readonly Target[], node: Target): number {
  const old = new Set(testPods.map(({ uid }) => uid));
  return world
    .objects(OUR_PODS)
    .filter((pod) => !old.has(pod.metadata.uid) && isHealthy(pod) && pod.spec?.nodeName !== node.name).length;
}

/** What befell a node that was none of our doing. */
export function nodeProblemOf(timeline: Timeline, { name, uid }: Target): string | undefined {
  const life = timeline.life(ALL_NODES, uid);
  if (life.length === 0 || life.some(({ change }) => change === 'deleted')) return `someone else removed node ${name}`;
  if (life.some(({ object }) => isLeaving(object))) return `someone else began to remove node ${name}`;
  const readySince = new Set(life.map(({ object }) => readyCondition(object)?.lastTransitionTime));
  const wasNotReady = readySince.size > 1 || life.some(({ object }) => !isNodeReady(object));
  return wasNotReady ? `node ${name} was not Ready for a time` : undefined;
}

/** We never change or delete these objects while we record, so any such change is someone else's. */
export function outsideChangeTo(timeline: Timeline, watch: Watch, since: number): string | undefined {
  const before = timeline.worldAt(since).objects(watch);
  const isChange = ({ at, change, object: { metadata } }: Change): boolean => {
    const known = before.find((each) => each.metadata.uid === metadata.uid);
    return (
      at > since && known !== undefined && (change === 'deleted' || known.metadata.generation !== metadata.generation)
    );
  };
  return timeline.changes(watch).some(isChange) ? `someone else changed our ${watch.resource.kind}` : undefined;
}
