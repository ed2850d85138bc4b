import { MINUTE, SECOND } from '../../base/duration.ts';
import { ALL_NODES } from '../../engine/judging/node-record.ts';
import { isRemoval, type Lives, type WorkloadPod } from '../../kit/availability/lives.ts';
import { isUp } from '../../kit/availability/transitions.ts';
import type { Pod } from '../../kubernetes/objects/kinds.ts';
import { containersOf } from '../../kubernetes/objects/pod-state.ts';
import type { Change } from '../../timeline/entries.ts';
import type { Timeline } from '../../timeline/timeline.ts';
import { KUBELET_RESTARTS } from './record.ts';

/** A kubelet that Seatrial restarted turned a pod unready until its next probe, and left it running (kubernetes#100277). */
export interface Reset {
  pod: WorkloadPod;
  /** Those in which it was unready. */
  changes: Change<Pod>[];
  kubeletVersion: string | undefined;
}

const LONGEST_MS = 5 * SECOND;
/** A new kubelet spreads its first probes over their periods. */
const LATEST_MS = MINUTE;

const runningIn = ({ object }: Change<Pod>): string =>
  containersOf(object)
    .map(({ containerID, restartCount }) => `${containerID} ${restartCount}`)
    .join();

function resetOf({ changes }: WorkloadPod, from: number, to: number): Change<Pod>[] {
  const first = changes.findIndex((change, index) => index > 0 && change.at >= from && !isUp(change));
  const back = changes.findIndex((change, index) => index > first && isUp(change));
  const [before, lost, regained] = [changes[first - 1], changes[first], changes[back]];
  if (!before || !lost || !regained || !isUp(before) || lost.notBefore > to + LATEST_MS) return [];
  const unready = changes.slice(first, back);
  const keptRunning = [...unready, regained].every(
    (change) => !isRemoval(change) && runningIn(change) === runningIn(before),
  );
  const hasExited = unready.some(({ object }) =>
    object.status?.containerStatuses?.some(({ state }) => state?.terminated),
  );
  return keptRunning && !hasExited && regained.at - lost.notBefore <= LONGEST_MS + SECOND ? unready : [];
}

/** At most one for each pod and restart. */
export function readinessResets(timeline: Timeline, { pods }: Lives): Reset[] {
  const restarts = new Map(timeline.readings(KUBELET_RESTARTS).map(({ subject, value }) => [subject, value]));
  return [...restarts.values()].flatMap(({ node, from, to }) => {
    const state = timeline.changes(ALL_NODES).findLast(({ at, object }) => at <= to && object.metadata.name === node);
    const kubeletVersion = state?.object.status?.nodeInfo?.kubeletVersion;
    return [...pods.values()].flatMap((pod) => {
      const changes = pod.changes.at(-1)?.object.spec?.nodeName === node ? resetOf(pod, from, to) : [];
      return changes.length > 0 ? { pod, changes, kubeletVersion } : [];
    });
  });
}
