import { groupBy } from '../../base/group-by.ts';
import { plural } from '../../base/wording.ts';
import { ALL_NODES, isLeaving } from '../../engine/judging/node-record.ts';
import { OUR_PODS } from '../../engine/judging/pods.ts';
import { DAEMON_SETS, type DaemonSet, type Node, type Pod } from '../../kubernetes/objects/kinds.ts';
import { isNodeReady, unsupportedKind } from '../../kubernetes/objects/node-state.ts';
import { cannotPull, isReady, podCondition, podState } from '../../kubernetes/objects/pod-state.ts';
import { isLive } from '../../kubernetes/objects/workload-state.ts';
import { watchOf } from '../../timeline/entries.ts';
import type { World } from '../../timeline/timeline.ts';

export const OUR_DAEMON_SETS = watchOf('daemonsets', DAEMON_SETS);

export const isEligible = (node: Node): boolean => unsupportedKind(node) === undefined;

export function hasNoRoom(pod: Pod): boolean {
  const scheduled = podCondition(pod, 'PodScheduled');
  return isLive(pod) && scheduled?.status === 'False' && /Too many pods|Insufficient /.test(scheduled.message ?? '');
}

/** Which nodes a DaemonSet covers at one moment. */
export interface Coverage {
  /** The names of the nodes with exactly one pod, which is Ready. */
  covered: string[];
  /** Those that have no room for theirs. */
  full: string[];
  /** What is wrong. */
  faults: string[];
  /** What is wrong through no fault of the DaemonSet's. */
  doubts: string[];
}

function statusFault(daemonSet: DaemonSet | undefined, eligible: number, excused: number): string | undefined {
  if (!daemonSet) return 'the DaemonSet was gone';
  const { observedGeneration = 0, numberMisscheduled: misplaced = 0 } = daemonSet.status ?? {};
  const { desiredNumberScheduled: desired = 0, currentNumberScheduled: scheduled = 0 } = daemonSet.status ?? {};
  const ready = daemonSet.status?.numberReady ?? 0;
  if (observedGeneration < (daemonSet.metadata.generation ?? 1)) return "the DaemonSet's observedGeneration was behind";
  const agrees = (count: number): boolean => count <= eligible && count >= eligible - excused;
  if (misplaced === 0 && [desired, scheduled, ready].every(agrees)) return undefined;
  const counts = `${desired} desired, ${scheduled} scheduled, ${ready} ready${misplaced ? `, ${misplaced} misscheduled` : ''}`;
  return `the DaemonSet's status said ${counts} for ${plural(eligible, 'eligible node')}`;
}

/** `due` holds the UIDs of the nodes that must be covered by now. Those that joined since, or are leaving, need not. */
export function coverageOf(world: World, due: ReadonlySet<string>): Coverage {
  const pods = world.objects(OUR_PODS).filter(isLive);
  const byNode = groupBy(pods, ({ spec }) => spec?.nodeName);
  const podsOn = (node: Node): Pod[] => byNode.get(node.metadata.name) ?? [];

  const nodes = world.objects(ALL_NODES);
  const eligible = nodes.filter(isEligible);
  // A pod that waits for room does not record its node, but unless each empty node has one, the cause is another.
  const emptyNodesAreFull =
    eligible.filter((node) => podsOn(node).length === 0).length === pods.filter(hasNoRoom).length;
  const found: Coverage = { covered: [], full: [], faults: [], doubts: [] };

  for (const node of nodes) {
    const { name, uid } = node.metadata;
    const [pod, second] = podsOn(node);
    if (!isEligible(node)) {
      if (pod) found.faults.push(`node ${name} is ${unsupportedKind(node)}, but had pod ${pod.metadata.name}`);
    } else if (pod && !second && isReady(pod) && isNodeReady(node)) found.covered.push(name);
    else if (!due.has(uid) || isLeaving(node)) continue;
    else if (!isNodeReady(node)) found.doubts.push(`node ${name} was not Ready`);
    else if (second) found.faults.push(`node ${name} had ${podsOn(node).length} pods`);
    else if (pod) (cannotPull(pod) ? found.doubts : found.faults).push(`the pod on node ${name} was ${podState(pod)}`);
    else if (emptyNodesAreFull) found.full.push(name);
    else found.faults.push(`node ${name} had no pod`);
  }
  if (found.faults.length > 0 || found.doubts.length > 0) return found;

  const fault = statusFault(world.objects(OUR_DAEMON_SETS)[0], eligible.length, eligible.length - found.covered.length);
  if (fault) found.faults.push(fault);
  else if (found.covered.length === 0) found.doubts.push("no node could run one of the DaemonSet's pods");
  return found;
}

export const isCovered = ({ faults, doubts }: Coverage): boolean => faults.length + doubts.length === 0;

/** One change touches at most two nodes, and may leave one more pod without room, which excuses a third. */
const MAX_FIXED_PER_CHANGE = 3;

/**
 * A condition for `timeline.when`, which asks after each change. Checking every node each time would take quadratic
 * time, so it does not check again until there have been enough changes to fix all that was wrong.
 */
export function becomesCovered(due: ReadonlySet<string>): (world: World) => boolean {
  let outstanding = 0;
  return (world) => {
    outstanding -= MAX_FIXED_PER_CHANGE;
    if (outstanding > 0) return false;
    const coverage = coverageOf(world, due);
    outstanding = coverage.faults.length + coverage.doubts.length - world.objects(OUR_PODS).filter(hasNoRoom).length;
    return isCovered(coverage);
  };
}
