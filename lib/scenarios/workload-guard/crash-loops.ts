import { plural } from '../../base/wording.ts';
import { held, type Judgement, violated } from '../../engine/judging/invariant.ts';
import { logsRemedy, namePod } from '../../kit/availability/causes.ts';
import { isRemoval, type WorkloadLife, type WorkloadPod } from '../../kit/availability/lives.ts';
import { isUp } from '../../kit/availability/transitions.ts';
import type { Pod } from '../../kubernetes/objects/kinds.ts';
import { type ContainerStatus, containersOf } from '../../kubernetes/objects/pod-state.ts';
import { isBackingOff } from '../../kubernetes/objects/workload-state.ts';
import type { Change } from '../../timeline/entries.ts';

interface Loop {
  pod: WorkloadPod;
  change: Change<Pod>;
  container: ContainerStatus;
  restarts: number;
}

/** Restart counts are durable, so a gap hides no loop of a pod that outlives it. */
function loopOf(pod: WorkloadPod, startedAt: number, most: number): Loop | undefined {
  const atStart = pod.changes.findLast(({ at }) => at <= startedAt)?.object;
  // A new pod may crash once or twice while it waits for what it depends on.
  const firstUp = pod.changes.findIndex(isUp);
  const hasStayedUp = pod.changes.slice(firstUp).every((change) => isUp(change) || isRemoval(change));
  const startUp = firstUp > 0 && hasStayedUp ? firstUp : 0;
  for (const [index, change] of pod.changes.entries()) {
    if (change.at <= startedAt || isRemoval(change)) continue;
    for (const container of containersOf(change.object)) {
      const before = atStart && containersOf(atStart).find(({ name }) => name === container.name);
      const restarts = container.restartCount - (before?.restartCount ?? 0);
      if ((isBackingOff(container) && index >= startUp) || restarts >= most)
        return { pod, change, container, restarts };
    }
  }
  return undefined;
}

/** A pod that was failing at the start is excused, and so is the one that takes its place when it goes. */
export function judgeCrashes({ pods }: WorkloadLife, startedAt: number, most: number): Judgement {
  const excused = pods.filter(({ wasFailing }) => wasFailing);
  const loops = pods.flatMap((pod) => (pod.wasFailing ? [] : (loopOf(pod, startedAt, most) ?? [])));
  for (const { pod, change, container, restarts } of loops.sort((a, b) => a.change.at - b.change.at)) {
    const place = excused.findIndex(({ changes }) =>
      changes.some((each) => isRemoval(each) && each.at <= pod.changes[0].at),
    );
    if (place >= 0) {
      excused[place] = pod;
      continue;
    }
    const { object, at } = change;
    const how = `${isBackingOff(container) ? 'went into CrashLoopBackOff after' : 'had'} ${plural(restarts, 'restart')}`;
    const exit = container.state?.terminated ?? container.lastState?.terminated;
    const why = exit ? ` (${exit.reason ?? 'exited'}, exit code ${exit.exitCode})` : '';
    return violated(`container ${container.name} of ${namePod(object)} ${how}${why}`, {
      remedy: logsRemedy(object, container.name),
      nodes: [object.spec?.nodeName ?? ''],
      podUid: object.metadata.uid,
      at,
    });
  }
  return held('');
}
