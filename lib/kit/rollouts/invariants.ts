import { plural, some } from '../../base/wording.ts';
import {
  allOf,
  evidenceOf,
  held,
  type Judgement,
  unknown,
  unlessStale,
  violated,
} from '../../engine/judging/invariant.ts';
import type { KubeObject, Pod } from '../../kubernetes/objects/kinds.ts';
import { type Controller, revisionOf } from '../../kubernetes/objects/revisions.ts';
import type { Watch } from '../../timeline/entries.ts';
import type { Timeline } from '../../timeline/timeline.ts';
import { type ControllerLife, controllerLives, type PodLife, type Seen } from './record.ts';

// A rollout shows as pods of a new revision. A pod that is drained, deleted or added by scaling comes back with the
// revision it had. Each change of the template accounts for one new revision, and any more were not asked for. Only
// durable fields are counted, so neither gaps nor the order in which two watches deliver matter.

interface Requests {
  /** At most how many times the template was changed. */
  made: number;
  /** Changes that may be scaling, seen through an API server that writes the same template differently. */
  doubtful: number;
  /** The template may have been changed and changed back unseen. */
  mayHaveReverted: boolean;
}

/** The digest alone moves with the API server's defaults, and the generation alone with scaling. It takes both. */
function requestsIn(states: readonly Seen<Controller>[]): Requests {
  const requests = { made: 0, doubtful: 0, mayHaveReverted: false };
  for (const [index, { object: is, era }] of states.entries()) {
    const { object: was = is, era: eraBefore = era } = states[index - 1] ?? {};
    const writes = (is.metadata.generation ?? 0) - (was.metadata.generation ?? 0);
    if (is.metadata.uid !== was.metadata.uid) requests.made += is.metadata.generation ?? 1;
    else if (is.spec?.templateDigest === was.spec?.templateDigest) requests.mayHaveReverted ||= writes > 1;
    else if (writes > 0 && era !== eraBefore && is.spec?.replicas !== was.spec?.replicas) requests.doubtful += writes;
    else requests.made += Math.max(0, writes);
  }
  return requests;
}

/** Whether the revision that the controller was to make at the start is unknown to us. */
function hadRolloutPending({ kind, metadata, spec, status }: Controller): boolean {
  if (spec?.paused || (status?.observedGeneration ?? 0) < (metadata.generation ?? 0)) return true;
  return kind === 'StatefulSet'
    ? !status?.updateRevision
    : !(status?.updatedReplicas ?? status?.updatedNumberScheduled);
}

/** The pods that took the place of one of another revision, which nothing but its controller had removed. */
function successors(pods: readonly PodLife[], placeOf: (life: PodLife) => string | undefined): PodLife[] {
  const holders = new Map<string, PodLife>();
  return pods.filter((life) => {
    const place = placeOf(life);
    if (!place) return false;
    const former = holders.get(place);
    holders.set(place, life);
    return former?.gone && !former.disrupted && revisionOf(former.pod) !== revisionOf(life.pod);
  });
}

function rolledPods({ pods }: ControllerLife, { kind, spec, status }: Controller): PodLife[] {
  if (kind === 'Deployment') return pods;
  if (spec?.updateStrategy?.type === 'OnDelete') return [];
  if (kind === 'StatefulSet') return successors(pods, ({ pod }) => pod.metadata.name);
  // A newer controller may label new pods with another hash while it is content with the old ones.
  const isContent = status?.updatedNumberScheduled === status?.desiredNumberScheduled;
  if (isContent && pods.some(({ cameAt, gone }) => cameAt === undefined && !gone)) return [];
  return successors(pods, ({ pod, boot }) => pod.spec?.nodeName && `${pod.spec.nodeName} ${boot}`);
}

const imagesOf = ({ spec }: Pod): string => spec?.containers.map(({ image }) => image).join() ?? '';

function judgeController(life: ControllerLife): Judgement {
  const { name, states, pods } = life;
  const [first, last] = [states[0], states.at(-1)] as [Seen<Controller>, Seen<Controller>];
  const original = pods.filter(({ cameAt }) => cameAt === undefined);
  const { currentRevision, updateRevision } = first.object.status ?? {};
  const known = new Set([undefined, currentRevision, updateRevision, ...original.map(({ pod }) => revisionOf(pod))]);
  const { made, doubtful, mayHaveReverted } = requestsIn(states);
  const lasting = new Set(pods.flatMap(({ pod, gone }) => (gone ? [] : [revisionOf(pod)])));
  const rolled = rolledPods(life, last.object).filter(
    ({ pod }) => !known.has(revisionOf(pod)) && (!mayHaveReverted || lasting.has(revisionOf(pod))),
  );
  const revisions = [...new Set(rolled.map(({ pod }) => revisionOf(pod)))];
  const isNew = first.at !== undefined;
  const pending = isNew ? (first.object.metadata.generation ?? 1) : Number(hadRolloutPending(first.object));
  const unasked = revisions.length - made - pending;

  if (revisions.length === 0 || (isNew && unasked <= 0)) {
    const moved = original.filter(({ gone }) => gone).length;
    return held('', { evidence: moved > 0 ? [`${name}: ${plural(moved, 'pod')} went without a rollout`] : [] });
  }
  const asked = held('', { evidence: [`${name} was rolled out after its template was changed`] });
  if (unasked <= 0) return asked;
  if (unasked <= doubtful) {
    const images = new Set(original.map(({ pod }) => imagesOf(pod)));
    if (rolled.some(({ pod }) => !images.has(imagesOf(pod)))) return asked;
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
      at: rolled[0]?.cameAt,
      remedy:
        'Compare its last two revisions with kubectl rollout history. If the control plane was upgraded, look for a known bug in that version.',
    },
  );
}

function judgeSightings(sightings: Iterable<Seen>): Judgement {
  const named = (life: ControllerLife): Judgement => {
    const judgement = judgeController(life);
    const told = <T extends { message: string }>(part: T): T => ({ ...part, message: `${life.name} ${part.message}` });
    return judgement.verdict === 'violated'
      ? { ...judgement, findings: judgement.findings.map(told) }
      : told(judgement);
  };
  return allOf(controllerLives(sightings).map(named), (parts) =>
    held(`${plural(parts.length, 'workload')} had no rollout that nobody asked for`, { evidence: evidenceOf(parts) }),
  );
}

function nodesFirst(sightings: Seen[]): Seen[] {
  const isNode = ({ object }: Seen): boolean => object.kind === 'Node';
  return [...sightings.filter(isNode), ...sightings.filter((seen) => !isNode(seen))];
}

export interface RolloutScope {
  /** Of Deployments, StatefulSets, DaemonSets and their pods; for DaemonSets, of the nodes too. Others are ignored. */
  watches: readonly Watch[];
  /** A time by which all of them had been listed. */
  since: number;
}

function sightingsIn(timeline: Timeline, { watches, since }: RolloutScope): Seen[] {
  const ids = new Set(watches.map(({ id }) => id));
  const start = new Map<string, Seen>();
  const later: Seen[] = [];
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

/** No rollout that nobody asked for, from `since` to the end of the timeline. Takes linear time. */
export function judgeRollouts(timeline: Timeline, scope: RolloutScope): Judgement {
  return unlessStale(timeline, scope.watches, scope.since, judgeSightings(sightingsIn(timeline, scope)));
}

/** The same for each controller, by its name. The messages do not name it. */
export function judgeEachRollout(timeline: Timeline, scope: RolloutScope): Map<string, Judgement> {
  return new Map(controllerLives(sightingsIn(timeline, scope)).map((life) => [life.name, judgeController(life)]));
}

/** The same, between two complete lists of recorded objects. `at` is when the second was taken. */
export function judgeRolloutsBetween(
  before: readonly KubeObject[],
  after: readonly KubeObject[],
  at: number,
): Judgement {
  const kept = new Set(after.map(({ metadata }) => metadata.uid));
  const gone = before.filter(({ metadata }) => !kept.has(metadata.uid));
  return judgeSightings([
    ...nodesFirst(before.map((object) => ({ object, era: 0 }))),
    ...gone.map((object) => ({ object, at, era: 0, gone: true })),
    ...nodesFirst(after.map((object) => ({ object, at, era: 1 }))),
  ]);
}
