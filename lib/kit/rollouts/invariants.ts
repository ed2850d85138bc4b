import { plural, some } from '../../base/wording.ts';
import { held, type Judgement, unknown, violated } from '../../engine/judging/invariant.ts';
import type { Pod } from '../../kubernetes/objects/kinds.ts';
import { type Controller, revisionOf } from '../../kubernetes/objects/revisions.ts';
import type { Timeline } from '../../timeline/timeline.ts';
import {
  type ControlledPod,
  type ControllerHistory,
  controllerHistories,
  type ObjectState,
  type RolloutScope,
  statesIn,
} from './histories.ts';

// A rollout shows as pods of a new revision. A pod that is drained, deleted or added by scaling comes back with the
// revision it had. Each change of the template accounts for one new revision, and any more are unexplained. Only
// durable fields are counted, so neither gaps nor the order in which two watches deliver matter.

interface TemplateChanges {
  /** At most how many times the template was changed. */
  made: number;
  /** Changes that may be scaling, seen through an API server that writes the same template differently. */
  doubtful: number;
  /** The template may have been changed and changed back unseen. */
  mayHaveReverted: boolean;
}

/** New API server defaults change only the digest, and scaling only the generation. A template edit changes both. */
function templateChangesIn(states: readonly ObjectState<Controller>[]): TemplateChanges {
  const changes = { made: 0, doubtful: 0, mayHaveReverted: false };
  for (const [index, { object: is, era }] of states.entries()) {
    const { object: was = is, era: eraBefore = era } = states[index - 1] ?? {};
    const writes = (is.metadata.generation ?? 0) - (was.metadata.generation ?? 0);
    if (is.metadata.uid !== was.metadata.uid) changes.made += is.metadata.generation ?? 1;
    else if (is.spec?.templateDigest === was.spec?.templateDigest) changes.mayHaveReverted ||= writes > 1;
    else if (writes > 0 && era !== eraBefore && is.spec?.replicas !== was.spec?.replicas) changes.doubtful += writes;
    else changes.made += Math.max(0, writes);
  }
  return changes;
}

/** Whether the revision that the controller was to make at the start is unknown to us. */
function hadRolloutPending({ kind, metadata, spec, status }: Controller): boolean {
  if (spec?.paused || (status?.observedGeneration ?? 0) < (metadata.generation ?? 0)) return true;
  return kind === 'StatefulSet'
    ? !status?.updateRevision
    : !(status?.updatedReplicas ?? status?.updatedNumberScheduled);
}

/** The pods that replaced one of another revision, where the controller itself had deleted the old pod. */
function replacements(
  pods: readonly ControlledPod[],
  placeOf: (tracked: ControlledPod) => string | undefined,
): ControlledPod[] {
  const occupants = new Map<string, ControlledPod>();
  return pods.filter((tracked) => {
    const place = placeOf(tracked);
    if (!place) return false;
    const former = occupants.get(place);
    occupants.set(place, tracked);
    return former?.gone && !former.disrupted && revisionOf(former.pod) !== revisionOf(tracked.pod);
  });
}

function rolledPods({ pods }: ControllerHistory, { kind, spec, status }: Controller): ControlledPod[] {
  if (kind === 'Deployment') return pods;
  if (spec?.updateStrategy?.type === 'OnDelete') return [];
  if (kind === 'StatefulSet') return replacements(pods, ({ pod }) => pod.metadata.name);
  // A newer controller may label new pods with another hash while it still counts the old ones as up to date.
  const isUpToDate = status?.updatedNumberScheduled === status?.desiredNumberScheduled;
  if (isUpToDate && pods.some(({ createdAt, gone }) => createdAt === undefined && !gone)) return [];
  return replacements(pods, ({ pod, boot }) => pod.spec?.nodeName && `${pod.spec.nodeName} ${boot}`);
}

const imagesOf = ({ spec }: Pod): string => spec?.containers.map(({ image }) => image).join() ?? '';

function judgeController(history: ControllerHistory): Judgement {
  const { name, states, pods } = history;
  const [first, last] = [states[0], states.at(-1)] as [ObjectState<Controller>, ObjectState<Controller>];
  const original = pods.filter(({ createdAt }) => createdAt === undefined);
  const { currentRevision, updateRevision } = first.object.status ?? {};
  const known = new Set([undefined, currentRevision, updateRevision, ...original.map(({ pod }) => revisionOf(pod))]);
  const { made, doubtful, mayHaveReverted } = templateChangesIn(states);
  const remaining = new Set(pods.flatMap(({ pod, gone }) => (gone ? [] : [revisionOf(pod)])));
  const rolled = rolledPods(history, last.object).filter(
    ({ pod }) => !known.has(revisionOf(pod)) && (!mayHaveReverted || remaining.has(revisionOf(pod))),
  );
  const revisions = [...new Set(rolled.map(({ pod }) => revisionOf(pod)))];
  const isNew = first.at !== undefined;
  const pending = isNew ? (first.object.metadata.generation ?? 1) : Number(hadRolloutPending(first.object));
  const unexplained = revisions.length - made - pending;

  if (revisions.length === 0 || (isNew && unexplained <= 0)) {
    const lost = original.filter(({ gone }) => gone).length;
    return held('', { evidence: lost > 0 ? [`${name}: ${plural(lost, 'pod')} deleted, but not by a rollout`] : [] });
  }
  const explained = held('', { evidence: [`${name} was rolled out after its template was changed`] });
  if (unexplained <= 0) return explained;
  if (unexplained <= doubtful) {
    const images = new Set(original.map(({ pod }) => imagesOf(pod)));
    if (rolled.some(({ pod }) => !images.has(imagesOf(pod)))) return explained;
    return unknown(
      'was scaled and rolled out unseen, so it is not known whether its template was changed',
      'Run it again.',
    );
  }
  const names = [...new Set(rolled.map(({ pod }) => pod.metadata.name))];
  const from = [...new Set(original.flatMap(({ pod }) => revisionOf(pod) ?? []))];
  const though = made + pending > 0 ? 'more often than its template was changed' : 'though nobody changed its template';
  return violated(
    `was rolled out ${though}: ${some(names)} went from revision ${some(from) || 'none'} to ${some(revisions.map(String))}`,
    {
      at: rolled[0]?.createdAt,
      remedy:
        'Compare its last two revisions with kubectl rollout history. If the control plane was upgraded, look for a known bug in that version.',
    },
  );
}

/** By controller name, in linear time: no rollout without a template change. The messages do not name it. */
export function judgeControllers(states: Iterable<ObjectState>): Map<string, Judgement> {
  return new Map(controllerHistories(states).map((history) => [history.name, judgeController(history)]));
}

export function judgeEachRollout(timeline: Timeline, scope: RolloutScope): Map<string, Judgement> {
  return judgeControllers(statesIn(timeline, scope));
}
