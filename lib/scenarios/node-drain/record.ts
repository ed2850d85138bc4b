import { ALL_NODES } from '../../engine/judging/node-record.ts';
import { OUR_PODS } from '../../engine/judging/pods.ts';
import { TARGET_NODE } from '../../kit/drain/record.ts';
import type { Node } from '../../kubernetes/objects/kinds.ts';
import { CORDON_TAINT, type Toleration } from '../../kubernetes/objects/node-state.ts';
import { isHealthy } from '../../kubernetes/objects/pod-state.ts';
import type { Target } from '../../kubernetes/objects/target.ts';
import { type Mark, markOf } from '../../timeline/entries.ts';
import type { World } from '../../timeline/timeline.ts';

export interface DrainPlan {
  node: Target;
  /** The destination nodes, to which the test pods may move. The field's name is stored. */
  havens: Target[];
  /** For the node's own taints, when it is in a dedicated pool. */
  tolerations: Toleration[];
}

export const DRAIN_PLAN = TARGET_NODE as Mark<DrainPlan>;
/** The test Deployment's pods just before the cordon. */
export const TEST_PODS = markOf<Target[]>('residents');
export const UNCORDONED = markOf('uncordon');

export function isSchedulable(node: Node | undefined): boolean {
  return node !== undefined && !node.spec?.unschedulable && !node.spec?.taints?.some(({ key }) => key === CORDON_TAINT);
}

export function nodeIn(world: World, { uid }: Target): Node | undefined {
  return world.objects(ALL_NODES).find(({ metadata }) => metadata.uid === uid);
}

/** How many test pods that were not there before the drain are healthy on other nodes. */
export function replacementsIn(world: World, testPods: readonly Target[], node: Target): number {
  const old = new Set(testPods.map(({ uid }) => uid));
  return world
    .objects(OUR_PODS)
    .filter((pod) => !old.has(pod.metadata.uid) && isHealthy(pod) && pod.spec?.nodeName !== node.name).length;
}
