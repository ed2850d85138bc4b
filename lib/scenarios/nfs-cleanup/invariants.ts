import { formatDuration } from '../../base/duration.ts';
import { judgeDeadline } from '../../engine/judging/deadline.ts';
import { type Invariant, type Judgement, NOT_REACHED, unknown } from '../../engine/judging/invariant.ts';
import { departureOf, judgePodGone, judgePodSurvives, OUR_PODS } from '../../engine/judging/pods.ts';
import { whenRead } from '../../engine/judging/readings.ts';
import { isHealthy, podState } from '../../kubernetes/objects/pod-state.ts';
import { describePod, type Target } from '../../kubernetes/objects/target.ts';
import type { Moment } from '../../timeline/entries.ts';
import type { Timeline } from '../../timeline/timeline.ts';
import {
  CLIENT_DELETED,
  HOST_TRACES,
  isDown,
  isMounted,
  isServing,
  LINGERING_WATCHED,
  RIG,
  type Rig,
  SERVER_RESTARTED,
  SERVER_STATE,
  type Traces,
  UNRELATED_CREATED,
  UNRELATED_DELETED,
  UNRELATED_POD,
} from './record.ts';

/** A time in which the server is known to have been stopped, and in which a mounted client was deleted. */
interface Outage extends Rig {
  timeline: Timeline;
  deleted: Moment;
  /** The server is stopped only once, so it was down all the way from the first such reading to the last. */
  downUntil: number;
}

/** Nothing is judged without proof of the outage, and of a probe that can see the mount. */
function givenOutage(timeline: Timeline, judge: (outage: Outage) => Judgement): Judgement {
  const rig = timeline.marked(RIG)?.value;
  const deleted = timeline.marked(CLIENT_DELETED);
  if (!rig || !deleted) return NOT_REACHED;
  const before = ({ at }: Moment): boolean => at <= deleted.notBefore;
  const down = timeline.readings(SERVER_STATE, rig.server.uid).filter(({ value }) => isDown(value));
  const [first, last] = [down.find(before), down.at(-1)];
  if (!first || !last) return unknown('the NFS server was not seen stopped before its client was deleted');
  if (!timeline.readings(HOST_TRACES, rig.client.uid).some((each) => before(each) && isMounted(each.value))) {
    return unknown(`the client's directory and mount were never seen on ${rig.node}, so their absence proves nothing`);
  }
  if ((departureOf(timeline, rig.client)?.at ?? deleted.at) < deleted.notBefore) {
    return unknown(`someone else deleted ${describePod(rig.client)}`);
  }
  return judge({ ...rig, timeline, deleted, downUntil: last.notBefore });
}

/** Why the server cannot be said to have been stopped at a time, if it cannot. */
function notDownAt({ timeline, server, downUntil }: Outage, time: number, when: string): Judgement | undefined {
  if (downUntil >= time) return undefined;
  const ourRestart = timeline.marked(SERVER_RESTARTED)?.notBefore ?? Number.POSITIVE_INFINITY;
  const next = timeline
    .readings(SERVER_STATE, server.uid)
    .filter(({ notBefore, at }) => notBefore > downUntil && at <= ourRestart);
  if (next.some(({ value }) => 'threads' in value)) {
    return unknown(
      `the NFS server may have been back ${when}: its timer, or a restart of its container, ended the outage`,
      'Give a longer outage or a shorter hold.',
    );
  }
  const last = next.at(-1)?.value;
  const silence = last && 'error' in last ? last : undefined;
  const why = silence ? `: ${silence.error}` : '';
  return unknown(`it was not seen whether the NFS server was still stopped ${when}${why}`, silence?.remedy);
}

/** What lingers is the kubelet's fault only if the server was there for it all the while. */
function notServing({ timeline, server }: Outage, restarted: Moment, within: number): Judgement | undefined {
  const states = timeline.readings(SERVER_STATE, server.uid).filter(({ notBefore }) => notBefore >= restarted.at);
  const servedToTheEnd =
    states.every(({ value }) => 'error' in value || isServing(value)) &&
    states.some(({ value, notBefore }) => isServing(value) && notBefore >= restarted.at + within) &&
    judgePodSurvives(timeline, server, { since: restarted.at, cause: 'its restart' }).verdict === 'held';
  return servedToTheEnd ? undefined : unknown('the NFS server was not seen serving from its restart to the deadline');
}

function afterRestart(
  timeline: Timeline,
  within: number,
  judge: (outage: Outage, restarted: Moment) => Judgement,
): Judgement {
  return givenOutage(timeline, (outage) => {
    const [watched, restarted] = [timeline.marked(LINGERING_WATCHED), timeline.marked(SERVER_RESTARTED)];
    if (!watched || !restarted) return NOT_REACHED;
    // The timer may have come first, at any time since the server was last seen stopped.
    const judgement = judge(outage, { notBefore: Math.min(outage.downUntil, restarted.notBefore), at: restarted.at });
    if (judgement.verdict === 'violated') return notServing(outage, restarted, within) ?? judgement;
    return notDownAt(outage, watched.at, 'while its deleted client was watched') ?? judgement;
  });
}

const TRACE_NAMES: Record<keyof Traces, string> = { mount: 'NFS mount', directory: 'directory' };

/** Kubelets differ in what they remove while the server is away, so this is evidence only. */
function lingering({ timeline, client, deleted, downUntil }: Outage, trace: keyof Traces): string[] {
  const seen = timeline
    .readings(HOST_TRACES, client.uid)
    .filter(({ notBefore, at }) => notBefore >= deleted.at && at <= downUntil)
    .flatMap(({ value, at }) => ('error' in value ? [] : [{ isThere: value[trace], at }]));
  const telling = seen.find(({ isThere }) => !isThere) ?? seen.at(-1);
  if (!telling) return [];
  const fate = telling.isThere ? 'was still there' : 'was gone';
  const after = formatDuration(telling.at - deleted.notBefore);
  return [`with the server stopped, the ${TRACE_NAMES[trace]} ${fate} ${after} after the delete request`];
}

function judgeTrace(outage: Outage, trace: keyof Traces, since: Moment, within: number): Judgement {
  const { timeline, client } = outage;
  const what = `the ${TRACE_NAMES[trace]} of ${describePod(client)}`;
  const readings = timeline.readings(HOST_TRACES, client.uid);
  // An absence counts only if it lasted: a kubelet that mounts the volume again has not cleaned up.
  const lastPresent = readings.findLastIndex(({ value }) => !('error' in value) && value[trace]);
  const sighting = whenRead(readings.slice(Math.max(0, lastPresent)), outage.deleted.notBefore, (value) =>
    'error' in value ? undefined : !value[trace],
  );
  const judgement = judgeDeadline(sighting, {
    since,
    within,
    happened: `${what} was gone`,
    missed: (after) =>
      `${what} was still there ${after} after the server's restart; the deadline is ${formatDuration(within)}`,
    where: { pod: client },
  });
  if (judgement.verdict === 'held') return { ...judgement, evidence: lingering(outage, trace) };
  const last = readings.at(-1)?.value;
  return judgement.verdict === 'unknown' && last && 'error' in last
    ? unknown(`${outage.node} could not be inspected: ${last.error}`, last.remedy)
    : judgement;
}

export function traceRemoved(trace: keyof Traces, within: number): Invariant {
  return {
    id: trace === 'mount' ? 'mount-removed' : 'pod-directory-removed',
    guarantee: `the ${TRACE_NAMES[trace]} of a pod deleted in an NFS outage leaves the host once the server is back`,
    kind: 'deadline',
    judge: ({ timeline }) =>
      afterRestart(timeline, within, (outage, since) => judgeTrace(outage, trace, since, within)),
  };
}

export function clientLeavesApi(within: number): Invariant {
  return {
    id: 'client-leaves-api',
    guarantee: 'a pod deleted in an NFS outage is gone from the API once the server is back',
    kind: 'deadline',
    judge: ({ timeline }) =>
      afterRestart(timeline, within, ({ client }, since) =>
        judgePodGone(timeline, client, { since, within, cause: "the server's restart" }),
      ),
  };
}

/** Either verdict on the unrelated pod needs the server stopped up to the moment that decided it. */
function duringOutage(outage: Outage, judgement: Judgement, since: Moment, within: number, doing: string): Judgement {
  if (judgement.verdict === 'unknown') return judgement;
  const decidedAt = judgement.verdict === 'held' ? since.notBefore + (judgement.tookMs ?? 0) : since.at + within;
  return notDownAt(outage, decidedAt, `while the unrelated pod was ${doing}`) ?? judgement;
}

/** A late start is put down to the outage only if such a pod starts in time before it, and this one does after it. */
function otherCause({ timeline, inspector }: Outage, pod: Target, within: number): Judgement | undefined {
  const life = timeline.life(OUR_PODS, pod.uid);
  if (!life.some(({ object }) => isHealthy(object))) {
    const last = life.at(-1);
    const state = last ? `: it is ${podState(last.object)}` : '';
    const remedy = "See the events in the run's evidence.json.";
    return unknown(`${describePod(pod)} did not start, but neither did it once the server was back${state}`, remedy);
  }
  const earlier = timeline.life(OUR_PODS, inspector.uid);
  const took = (earlier.find(({ object }) => isHealthy(object))?.at ?? 0) - (earlier[0]?.at ?? 0);
  if (took <= within) return undefined;
  const slow = `${describePod(pod)} was late, but a pod took ${formatDuration(took)} to start there before the outage`;
  return unknown(slow, 'Give a longer respond.');
}

export function unrelatedPodStarts(within: number): Invariant {
  const judge = (outage: Outage): Judgement => {
    const { timeline } = outage;
    const [pod, since] = [timeline.marked(UNRELATED_POD)?.value, timeline.marked(UNRELATED_CREATED)];
    if (!pod || !since) return NOT_REACHED;
    const sighting = timeline.when(
      [OUR_PODS],
      (world) => world.objects(OUR_PODS).some((each) => each.metadata.uid === pod.uid && isHealthy(each)),
      since.notBefore,
    );
    const judgement = judgeDeadline(sighting, {
      since,
      within,
      happened: `${describePod(pod)} was Ready`,
      missed: (after) =>
        `${describePod(pod)} was not Ready ${after} after it was scheduled beside a dead NFS mount; the deadline is ${formatDuration(within)}`,
      where: { pod },
    });
    const excuse = judgement.verdict === 'violated' ? otherCause(outage, pod, within) : undefined;
    return excuse ?? duringOutage(outage, judgement, since, within, 'starting');
  };
  return {
    id: 'unrelated-pod-starts',
    guarantee: 'a dead NFS mount does not keep other pods on its node from starting',
    kind: 'deadline',
    judge: ({ timeline }) => givenOutage(timeline, judge),
  };
}

export function unrelatedPodStops(within: number): Invariant {
  const judge = (outage: Outage): Judgement => {
    const { timeline } = outage;
    const [pod, since] = [timeline.marked(UNRELATED_POD)?.value, timeline.marked(UNRELATED_DELETED)];
    if (!pod) return NOT_REACHED;
    if (!since) return unknown(`${describePod(pod)} was not running in the outage, so it could not be stopped`);
    const judgement = judgePodGone(timeline, pod, { since, within, cause: 'its deletion beside a dead NFS mount' });
    return duringOutage(outage, judgement, since, within, 'stopping');
  };
  return {
    id: 'unrelated-pod-stops',
    guarantee: 'a dead NFS mount does not keep other pods on its node from being removed',
    kind: 'deadline',
    judge: ({ timeline }) => givenOutage(timeline, judge),
  };
}
