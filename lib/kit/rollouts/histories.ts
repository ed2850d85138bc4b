import type { KubeObject, Node, Pod } from '../../kubernetes/objects/kinds.ts';
import { isFinished, isTerminating, wasDisrupted } from '../../kubernetes/objects/pod-state.ts';
import {
  CONTROLLER_KINDS,
  type Controller,
  describeController,
  describeObject,
} from '../../kubernetes/objects/revisions.ts';
import type { Watch } from '../../timeline/entries.ts';
import type { Timeline } from '../../timeline/timeline.ts';

/** One state of a controller, a pod or a node. */
export interface ObjectState<T extends KubeObject = KubeObject> {
  object: T;
  /** Undefined for what was there at the start. */
  at?: number | undefined;
  gone?: boolean;
  /** States of two eras may have come from two versions of the API server. */
  era: number;
}

export interface ControlledPod {
  pod: Pod;
  /** Undefined for a pod that was there at the start. */
  createdAt: number | undefined;
  gone: boolean;
  /** It was evicted, preempted or lost with its node: not its controller's doing. */
  disrupted: boolean;
  /** The machine and boot that it was first seen on. */
  boot: string | undefined;
}

export interface ControllerHistory {
  name: string;
  states: ObjectState<Controller>[];
  /** In order of creation. */
  pods: ControlledPod[];
}

const bootOf = ({ metadata, status }: Node): string => `${metadata.uid} ${status?.nodeInfo?.bootID}`;

/** A StatefulSet's controller deletes a pod that has failed, and a deleted pod often ends as Failed. */
const isDisrupted = (pod: Pod): boolean => wasDisrupted(pod) || (isFinished(pod) && !isTerminating(pod));

/** Groups the states by controller, in one pass. Nodes must come before the pods that were seen with them. */
export function controllerHistories(observed: Iterable<ObjectState>): ControllerHistory[] {
  const histories = new Map<string, ControllerHistory>();
  const pods = new Map<string, ControlledPod>();
  const boots = new Map<string, string>();

  function historyOf(name: string): ControllerHistory {
    const history = histories.get(name) ?? { name, states: [], pods: [] };
    histories.set(name, history);
    return history;
  }

  function seePod({ object: pod, at, gone = false }: ObjectState<Pod>): void {
    const controller = describeController(pod);
    if (!controller) return;
    let tracked = pods.get(pod.metadata.uid);
    if (!tracked) {
      tracked = { pod, createdAt: at, gone, disrupted: false, boot: undefined };
      pods.set(pod.metadata.uid, tracked);
      historyOf(controller).pods.push(tracked);
    }
    // One that is relabelled out of its ReplicaSet is still of the revision that it had.
    if (describeController(tracked.pod) === controller) tracked.pod = pod;
    tracked.gone = gone || isTerminating(pod);
    tracked.disrupted ||= isDisrupted(pod);
    tracked.boot ??= boots.get(pod.spec?.nodeName ?? '');
  }

  for (const seen of observed) {
    const { kind = '', metadata } = seen.object;
    if (kind === 'Pod') seePod(seen);
    else if (kind === 'Node') boots.set(metadata.name, bootOf(seen.object));
    else if (CONTROLLER_KINDS.includes(kind)) historyOf(describeObject(seen.object)).states.push(seen);
  }
  return [...histories.values()].filter(({ states }) => states.length > 0);
}

export function nodesFirst(states: ObjectState[]): ObjectState[] {
  const isNode = ({ object }: ObjectState): boolean => object.kind === 'Node';
  return [...states.filter(isNode), ...states.filter((seen) => !isNode(seen))];
}

export interface RolloutScope {
  /** Of Deployments, StatefulSets, DaemonSets and their pods; for DaemonSets, of the nodes too. Others are ignored. */
  watches: readonly Watch[];
  /** A time by which all of them had been listed. */
  since: number;
}

/** The states at `since`, then every later change. Each gap starts a new era. */
export function statesIn(timeline: Timeline, { watches, since }: RolloutScope): ObjectState[] {
  const ids = new Set(watches.map(({ id }) => id));
  const start = new Map<string, ObjectState>();
  const later: ObjectState[] = [];
  let era = 0;
  for (const entry of timeline.entries) {
    if (entry.type === 'gap' && ids.has(entry.watch ?? '')) era += 1;
    if (entry.type !== 'change' || !ids.has(entry.watch)) continue;
    const { object, at, change } = entry;
    if (at > since) later.push({ object, at, era, gone: change === 'deleted' });
    else if (change === 'deleted') start.delete(object.metadata.uid);
    else start.set(object.metadata.uid, { object, era });
  }
  return [...nodesFirst([...start.values()]), ...later];
}
