import type { KubeObject, Node, Pod } from '../../kubernetes/objects/kinds.ts';
import { isFinished, isTerminating, wasDisrupted } from '../../kubernetes/objects/pod-state.ts';
import {
  CONTROLLER_KINDS,
  type Controller,
  describeController,
  describeObject,
} from '../../kubernetes/objects/revisions.ts';

/** One state of a controller, a pod or a node. */
export interface Seen<T extends KubeObject = KubeObject> {
  object: T;
  /** Undefined for what was there at the start. */
  at?: number | undefined;
  gone?: boolean;
  /** States of two eras may have come from two versions of the API server. */
  era: number;
}

export interface PodLife {
  pod: Pod;
  /** Undefined for a pod that was there at the start. */
  cameAt: number | undefined;
  gone: boolean;
  /** It was evicted, preempted or lost with its node: not its controller's doing. */
  disrupted: boolean;
  /** The machine and boot that it was first seen on. */
  boot: string | undefined;
}

export interface ControllerLife {
  name: string;
  states: Seen<Controller>[];
  /** In the order in which they came. */
  pods: PodLife[];
}

const bootOf = ({ metadata, status }: Node): string => `${metadata.uid} ${status?.nodeInfo?.bootID}`;

/** A StatefulSet's controller deletes a pod that has failed, and a deleted pod often ends as Failed. */
const isDisrupted = (pod: Pod): boolean => wasDisrupted(pod) || (isFinished(pod) && !isTerminating(pod));

/** Sorts what was seen by controller, in one pass. Nodes must come before the pods that were seen with them. */
export function controllerLives(sightings: Iterable<Seen>): ControllerLife[] {
  const lives = new Map<string, ControllerLife>();
  const pods = new Map<string, PodLife>();
  const boots = new Map<string, string>();

  function lifeOf(name: string): ControllerLife {
    const life = lives.get(name) ?? { name, states: [], pods: [] };
    lives.set(name, life);
    return life;
  }

  function seePod({ object: pod, at, gone = false }: Seen<Pod>): void {
    const controller = describeController(pod);
    if (!controller) return;
    let life = pods.get(pod.metadata.uid);
    if (!life) {
      life = { pod, cameAt: at, gone, disrupted: false, boot: undefined };
      pods.set(pod.metadata.uid, life);
      lifeOf(controller).pods.push(life);
    }
    // One that is relabelled out of its ReplicaSet is still of the revision that it had.
    if (describeController(life.pod) === controller) life.pod = pod;
    life.gone = gone || isTerminating(pod);
    life.disrupted ||= isDisrupted(pod);
    life.boot ??= boots.get(pod.spec?.nodeName ?? '');
  }

  for (const seen of sightings) {
    const { kind = '', metadata } = seen.object;
    if (kind === 'Pod') seePod(seen);
    else if (kind === 'Node') boots.set(metadata.name, bootOf(seen.object));
    else if (CONTROLLER_KINDS.includes(kind)) lifeOf(describeObject(seen.object)).states.push(seen);
  }
  return [...lives.values()].filter(({ states }) => states.length > 0);
}
