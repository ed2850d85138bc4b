import {
  DAEMON_SETS,
  DEPLOYMENTS,
  type KubeObject,
  type Pod,
  REPLICA_SETS,
  REPLICATION_CONTROLLERS,
  type Resource,
  STATEFUL_SETS,
} from '../../kubernetes/objects/kinds.ts';
import { controllerOf } from '../../kubernetes/objects/ownership.ts';
import { type Controller, deploymentOf } from '../../kubernetes/objects/revisions.ts';
import { describeSubject, type Subject } from '../../kubernetes/objects/subject.ts';
import { isLive, isPod, wantedBy } from '../../kubernetes/objects/workload-state.ts';

const POD_SETS: Resource[] = [REPLICA_SETS, REPLICATION_CONTROLLERS];
/** The kinds whose scale is read. */
export const CONTROLLERS: Resource[] = [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS, ...POD_SETS];

/** A Deployment's ReplicaSets are many, and add nothing to what the Deployment shows. */
export const labelSelectorFor = (resource: Resource): string | undefined =>
  resource === REPLICA_SETS ? '!pod-template-hash' : undefined;

export const isController = (object: KubeObject): object is Controller =>
  CONTROLLERS.some(({ kind }) => kind === object.kind);

export const BARE_POD = 'Pod';
/** The pods that the kubelets make from one manifest. They come and go with their nodes. */
export const STATIC_POD = 'StaticPod';

/** A CronJob names each Job after itself and the minute. */
const SCHEDULED_JOB = /^(.+)-\d{8}$/;

function ownerOf(pod: Pod): Subject {
  const { namespace, name } = pod.metadata;
  const owner = controllerOf(pod);
  if (!owner) return { kind: BARE_POD, namespace, name };
  if (owner.kind === 'Node') return { kind: STATIC_POD, namespace, name: name.replace(`-${owner.name}`, '') };
  const deployment = deploymentOf(pod);
  if (deployment) return { kind: DEPLOYMENTS.kind, namespace, name: deployment };
  const cronJob = owner.kind === 'Job' && SCHEDULED_JOB.exec(owner.name)?.[1];
  return cronJob ? { kind: 'CronJob', namespace, name: cronJob } : { kind: owner.kind, namespace, name: owner.name };
}

const subjectOf = ({ kind = '', metadata: { namespace, name } }: KubeObject): Subject => ({ kind, namespace, name });

/**
 * Finds the workload of a pod or a controller: its top-most controller among these objects. An operator's Deployments and
 * StatefulSets stay workloads of their own, since one that is up does not make up for another that is down.
 */
export function workloadFinder(objects: Iterable<KubeObject>): (object: KubeObject) => Subject {
  const above = new Map<string, Subject>();
  for (const object of objects) {
    const owner = POD_SETS.some(({ kind }) => kind === object.kind) && controllerOf(object);
    if (owner)
      above.set(describeSubject(subjectOf(object)), { ...subjectOf(object), kind: owner.kind, name: owner.name });
  }
  return (object) => {
    const subject = isPod(object) ? ownerOf(object) : subjectOf(object);
    return above.get(describeSubject(subject)) ?? subject;
  };
}

/** One workload at one time. */
export interface WorkloadState {
  subject: Subject;
  /** Itself, or the ReplicaSets that it owns. None when it is of a kind that is not read, or is gone. */
  controllers: Controller[];
  /** Neither finished nor terminating. */
  pods: Pod[];
}

/** By name, as in "Deployment shop/web". Those that are `expected` are there even if no object is left of them. */
export function workloadsIn(
  objects: readonly KubeObject[],
  expected: readonly Subject[] = [],
): Map<string, WorkloadState> {
  const workloadOf = workloadFinder(objects);
  const workloads = new Map<string, WorkloadState>(
    expected.map((subject) => [describeSubject(subject), { subject, controllers: [], pods: [] }]),
  );
  for (const object of objects) {
    if (!(isPod(object) ? isLive(object) : isController(object))) continue;
    const subject = workloadOf(object);
    const workload = workloads.get(describeSubject(subject)) ?? { subject, controllers: [], pods: [] };
    workloads.set(describeSubject(subject), workload);
    if (isController(object)) workload.controllers.push(object);
    else workload.pods.push(object);
  }
  return workloads;
}

export const scaleOf = (controllers: readonly Controller[]): number =>
  controllers.reduce((sum, controller) => sum + wantedBy(controller), 0);

/** A Job's pods are meant to end, and so are those of a workflow, a pipeline or a CI runner. */
export function runsToCompletion({ kind }: Subject, pod: Pod, isServing: (pod: Pod) => boolean): boolean {
  if (kind === 'Job' || kind === 'CronJob') return true;
  return (pod.spec?.restartPolicy ?? 'Always') !== 'Always' && !isServing(pod);
}
