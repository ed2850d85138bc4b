import { MINUTE, SECOND } from '../../../base/duration.ts';
import type { Intent, Rollout } from '../../../kit/availability/intents.ts';
import { endOf, isRemoval, type Lives, type WorkloadLife, type WorkloadPod } from '../../../kit/availability/lives.ts';
import { during, type Point } from '../../../kit/availability/series.ts';
import type { Transition } from '../../../kit/availability/transitions.ts';
import { BARE_POD } from '../../../kit/availability/workloads.ts';
import type { Pod } from '../../../kubernetes/objects/kinds.ts';
import { wasDisrupted } from '../../../kubernetes/objects/pod-state.ts';
import { isRolledOut, readyOf } from '../../../kubernetes/objects/workload-state.ts';
import type { Moment } from '../../../timeline/entries.ts';

/** Why the loss of one pod is not a violation. It never covers another pod. */
export interface LossExcuse {
  /** As in "pod a was deleted in a rollout". */
  event: string;
  /** If not, it applies only under the best-case assumption. */
  isCertain: boolean;
  /** The owner now wants no more ready pods than are left, so a pod that was missing already stops counting. */
  setsTheCount: boolean;
}

/** Events of two watches can arrive out of order, and a controller acts on a slightly stale cache. */
export const SKEW_MS = 3 * SECOND;
/** The skew, plus the uncertainty in the time of a live change. */
const SLACK_MS = SKEW_MS + 2 * SECOND;
/** How long the garbage collector or the namespace controller may take to delete a pod. */
const COLLECTION_MS = 2 * MINUTE;

const mayOverlap = (since: Moment, loss: Moment): boolean => since.notBefore <= loss.at + SKEW_MS;
const overlaps = (since: Moment, until: Moment | undefined, loss: Moment): boolean =>
  since.at <= loss.notBefore + SLACK_MS && (!until || until.notBefore >= loss.at - SLACK_MS);

/** Whether the workload is the controller whose scale is read, and not the owner of ReplicaSets. */
export const hasOwnScale = ({ subject, controllers, intents }: WorkloadLife): boolean =>
  intents.length > 0 && controllers[0]?.object.kind === subject.kind;

function completion(pod: WorkloadPod, loss: Transition): LossExcuse | undefined {
  // The pod's phase can follow its readiness by an update or two.
  const end = endOf(pod);
  if (!end || isRemoval(end) || wasDisrupted(end.object) || !mayOverlap(end, loss)) return undefined;
  const isCertain = end.object.status?.phase === 'Succeeded';
  // The kubelet gives a reason when it is the one to fail a pod.
  if (!isCertain && (end.object.status?.reason || loss.pod.spec?.restartPolicy !== 'Never')) return undefined;
  return { event: isCertain ? 'ran to completion' : 'exited with an error', isCertain, setsTheCount: false };
}

function deletion({ workload, changes: [first] }: WorkloadPod, loss: Transition): LossExcuse | undefined {
  const { subject, namespace } = workload;
  if (subject.kind === BARE_POD) return { event: 'was deleted', isCertain: true, setsTheCount: true };
  const removals = workload.removals.filter(
    (change) => first.notBefore <= change.at + SKEW_MS && loss.notBefore <= change.at + COLLECTION_MS,
  );
  // Deleting a namespace deletes its pods before their controllers, and a stored run may not have recorded namespaces.
  const window = namespace.length > 0 ? loss : { ...loss, at: loss.at + MINUTE };
  const removal = removals.find((change) => mayOverlap(change, window));
  if (!removal) return undefined;
  const event = `was deleted with its ${removal.object.kind === subject.kind ? subject.kind : 'namespace'}`;
  return { event, isCertain: removals.some((change) => overlaps(change, undefined, loss)), setsTheCount: true };
}

const ordinalOf = ({ changes: [{ object }] }: WorkloadPod): number =>
  Number(/-(\d+)$/.exec(object.metadata.name)?.[1] ?? 0);

/** A new pod can be seen before its rollout's edit, so a pod from about then is old only if another revision follows. */
function isOld(pod: WorkloadPod, { editedAt }: Rollout): boolean {
  const { workload, changes, revision } = pod;
  if (changes[0].notBefore === 0 || changes[0].at <= editedAt - SKEW_MS) return true;
  const nextEdit =
    workload.intents.find(({ value }) => (value.rollout?.editedAt ?? 0) > editedAt)?.at ?? Number.POSITIVE_INFINITY;
  const position = workload.pods.indexOf(pod);
  return workload.pods.some((other, index) => {
    const { at } = other.changes[0];
    const isSuccessor = index > position ? other.revision !== revision : other.revision > revision;
    return isSuccessor && at > editedAt - SKEW_MS && at < nextEdit;
  });
}

function excuseUnder(point: Point<Intent>, pod: WorkloadPod, left: number, attained: number): string | undefined {
  const { wanted, rollout } = point.value;
  const { subject, intents } = pod.workload;
  // A scale-down from before the pod existed did not delete it, and a new DaemonSet's first count is not a scale-down.
  const isScaleDown =
    pod.changes[0].notBefore <= point.at &&
    (point.at === 0 || intents.some(({ at, value }) => at <= point.at && value.wanted > wanted));
  if (left >= wanted && isScaleDown) return `was deleted in a scale-down to ${wanted}`;
  if (!rollout || !isOld(pod, rollout)) return undefined;
  const isStatefulSet = subject.kind === 'StatefulSet';
  if (isStatefulSet && ordinalOf(pod) < rollout.partition) return undefined;
  // With parallel pod management, a StatefulSet rolls its pods without waiting for those of a scale-up.
  const leastWanted = (): number =>
    Math.min(...intents.map(({ at, value }) => (at <= point.at ? value.wanted : wanted)));
  const from = isStatefulSet ? Math.min(wanted, Math.max(attained, leastWanted())) : wanted;
  return left >= from - rollout.maxUnavailable ? 'was deleted in a rollout' : undefined;
}

/** A controller that did not delete a pod itself replaces it with the same revision. One watch's events stay in order. */
function wasReplacedBySameRevision({ workload, revision }: WorkloadPod, loss: Transition): boolean {
  const versionOf = ({ metadata }: Pod): bigint => BigInt(metadata.resourceVersion);
  return workload.pods.some(
    ({ changes: [first], ...other }) =>
      other.revision === revision && first.notBefore <= loss.at && versionOf(first.object) > versionOf(loss.pod),
  );
}

function intent(pod: WorkloadPod, loss: Transition, left: number, attained: number): LossExcuse | undefined {
  const around = { notBefore: loss.notBefore - SKEW_MS, at: loss.at + SKEW_MS };
  const excuses = during(pod.workload.intents, around).flatMap((point): LossExcuse | [] => {
    const event = excuseUnder(point, pod, left, attained);
    if (!event) return [];
    // Another kind of controller scales its ReplicaSets to 0 in a rollout too, and its strategy is not read.
    const isDeliberate = !point.value.isGuessed && (left > 0 || hasOwnScale(pod.workload));
    const isInOrder = overlaps(point, point.until, loss) || !wasReplacedBySameRevision(pod, loss);
    return { event, isCertain: isDeliberate && isInOrder, setsTheCount: true };
  });
  return excuses.find(({ isCertain }) => isCertain) ?? excuses[0];
}

/** The rollout whose new pods do not match the guard's selector, if there was one. */
export function rolloutOutOfScope({ hasSelector }: Lives, workload: WorkloadLife) {
  const last = workload.controllers.at(-1)?.object;
  const edit = hasSelector ? workload.intents.findLast(({ value }) => value.rollout) : undefined;
  const editedAt = edit?.value.rollout?.editedAt;
  if (!last || editedAt === undefined || !(last.status?.updatedReplicas ?? last.status?.updatedNumberScheduled))
    return undefined;
  const recorded = workload.pods.filter(({ changes }) => !changes.some(isRemoval));
  const hasNewPod = workload.pods.some(({ changes: [first] }) => first.at > editedAt && first.change !== 'deleted');
  if (hasNewPod || readyOf(last) <= recorded.length) return undefined;
  return { notBefore: editedAt, at: editedAt, isReady: isRolledOut(last) };
}

/** `left` is how many of the workload's pods are ready after the loss, and `attained` how many have been. */
export function excuseFor(
  lives: Lives,
  pod: WorkloadPod,
  loss: Transition,
  left: number,
  attained: number,
): LossExcuse | undefined {
  if (wasDisrupted(loss.pod)) return undefined;
  if (!isRemoval(loss.change)) return completion(pod, loss);
  const asked = [deletion(pod, loss), intent(pod, loss, left, attained)];
  const excuse = asked.find((each) => each?.isCertain) ?? asked.find(Boolean);
  if (excuse) return excuse;
  const rollout = rolloutOutOfScope(lives, pod.workload);
  if (rollout && mayOverlap(rollout, loss)) {
    return {
      event: 'was replaced by a pod that does not match the selector',
      isCertain: rollout.isReady,
      setsTheCount: true,
    };
  }
  return hasOwnScale(pod.workload) ? undefined : { event: 'was deleted', isCertain: false, setsTheCount: false };
}
