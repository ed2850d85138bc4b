import { plural } from '../base/wording.ts';
import type { KubeObject, Pod } from '../objects/kinds.ts';
import { containersOf, isTerminating } from '../objects/pod-state.ts';
import { describeObject } from '../objects/revisions.ts';
import { describePod, targetOf } from '../objects/target.ts';
import { isBackingOff, isPod, workloadOf } from '../objects/workload-state.ts';
import { guardedCount, guardInvariant } from './guard-history.ts';
import { type Finding, held, type Invariant } from './invariant.ts';
import { ALL_NODES } from './node-record.ts';
import { judgeRollouts } from './rollouts.ts';

export const noUnaskedRollout = guardInvariant(
  { id: 'no-unasked-rollout', guarantee: 'no workload is rolled out unless its template was changed', kind: 'safety' },
  ({ timeline, watches, startedAt, roster, kept }) => {
    const isGuarded = (name: string): boolean => name in roster.healthy;
    if (![...kept.keys()].some(isGuarded)) return held('no Deployment, StatefulSet or DaemonSet is in scope');
    const only = (controller: KubeObject): boolean => isGuarded(describeObject(controller));
    return judgeRollouts(timeline, { watches: [...watches, ALL_NODES], since: startedAt, only });
  },
);

/** Restart counts are durable, so a gap hides no loop of a pod that outlives it. */
export function noCrashLoops(most: number): Invariant {
  const guarantee = 'no container falls into a crash loop';
  return guardInvariant({ id: 'no-crash-loops', guarantee, kind: 'safety' }, (history) => {
    const { start, later, roster, crashing } = history;
    const atStart = new Map(start.filter(isPod).map((pod) => [pod.metadata.uid, containersOf(pod)]));
    const loops = new Map<string, Finding>();
    for (const entry of later) {
      if (entry.type !== 'change' || !isPod(entry.object) || isTerminating(entry.object)) continue;
      const pod: Pod = entry.object;
      for (const container of containersOf(pod)) {
        const before = atStart.get(pod.metadata.uid)?.find(({ name }) => name === container.name);
        const restarts = container.restartCount - (before?.restartCount ?? 0);
        const workload = (isBackingOff(container) || restarts >= most) && workloadOf(pod);
        if (!workload || workload in roster.unhealthy || crashing.has(workload) || loops.has(workload)) continue;
        const how = `${isBackingOff(container) ? 'went into CrashLoopBackOff after' : 'had'} ${plural(restarts, 'restart')}`;
        const message = `${workload}: container ${container.name} of ${describePod(targetOf(pod))} ${how}`;
        loops.set(workload, { message, at: entry.at });
      }
    }
    if (loops.size > 0) return { verdict: 'violated', findings: [...loops.values()] };
    const evidence = [
      ...Object.entries(roster.unhealthy).map(([name, why]) => `${name} is left out: ${why}`),
      ...[...crashing].map((name) => `${name} is left out: it had just crashed, and went on crashing`),
    ];
    return held(`${guardedCount(history)} had no crash loop`, { evidence });
  });
}
