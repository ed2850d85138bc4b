import { MINUTE } from '../base/duration.ts';
import type { KubeObject, Pod } from '../objects/kinds.ts';
import { isReady } from '../objects/pod-state.ts';
import { CONTROLLER_KINDS, describeObject } from '../objects/revisions.ts';
import {
  containersOf,
  isBackingOff,
  isLive,
  isPod,
  readyOf,
  restartsOf,
  type Scaled,
  wantedBy,
  workloadOf,
} from '../objects/workload-state.ts';

/** The workloads as they were at the start. */
export interface Roster {
  /** By workload, how many ready pods it had. */
  healthy: Record<string, number>;
  /** By workload, what was wrong with it. */
  unhealthy: Record<string, string>;
  /** By UID, the restarts of each pod that was ready but had just crashed. It may be between two crashes of a loop. */
  shaky: Record<string, number>;
}

/** One workload at one time. */
export interface Tally {
  name: string;
  controller?: Scaled;
  /** Neither finished nor being deleted. */
  pods: Pod[];
  ready: Pod[];
  /** Under a controller that we do not read, as many as it keeps. */
  wanted: number;
}

/** A kubelet forgets a container's crashes once it has run for this long. */
const BACKOFF_RESET_MS = 10 * MINUTE;

export function talliesOf(objects: Iterable<KubeObject>): Tally[] {
  const tallies = new Map<string, Tally>();
  for (const object of objects) {
    const isController = CONTROLLER_KINDS.includes(object.kind ?? '');
    const name = isController ? describeObject(object) : isPod(object) && isLive(object) && workloadOf(object);
    if (!name) continue;
    const tally = tallies.get(name) ?? { name, pods: [], ready: [], wanted: 0 };
    tallies.set(name, tally);
    if (isController) tally.controller = object;
    else tally.pods.push(object);
    if (!isController && isReady(object)) tally.ready.push(object);
    tally.wanted = tally.controller ? wantedBy(tally.controller) : tally.pods.length;
  }
  return [...tallies.values()];
}

function ailmentOf({ controller, pods, ready, wanted }: Tally): string | undefined {
  if (pods.flatMap(containersOf).some(isBackingOff)) return 'it was in a crash loop';
  // A selector may match only some of its pods, and a controller's count may lag.
  const counted = controller ? readyOf(controller) : ready.length;
  const isShort = counted < wanted || ready.length < Math.min(pods.length, wanted);
  return isShort ? `${Math.min(counted, ready.length)} of its ${wanted} pods were ready` : undefined;
}

/** `serverNow` is the API server's time, which is the nearest we have to the kubelets'. */
export function rosterOf(objects: Iterable<KubeObject>, serverNow: number, selector: string): Roster {
  const roster: Roster = { healthy: {}, unhealthy: {}, shaky: {} };
  const hasJustCrashed = (pod: Pod): boolean =>
    containersOf(pod).some(
      ({ restartCount, state }) =>
        restartCount > 0 && serverNow - Date.parse(state?.running?.startedAt ?? '') < BACKOFF_RESET_MS,
    );
  for (const tally of talliesOf(objects)) {
    const { name, pods, ready, wanted } = tally;
    const ailment = ailmentOf(tally);
    // With a selector, a controller that has no pod here is out of scope.
    if (pods.length === 0 && (selector || !ailment)) continue;
    if (ailment) roster.unhealthy[name] = ailment;
    else roster.healthy[name] = Math.min(ready.length, wanted);
    for (const pod of pods.filter(hasJustCrashed)) roster.shaky[pod.metadata.uid] = restartsOf(pod);
  }
  return roster;
}

export function hasCrashedAgain({ shaky }: Roster, pod: Pod): boolean {
  const before = shaky[pod.metadata.uid];
  return before !== undefined && (restartsOf(pod) > before || containersOf(pod).some(isBackingOff));
}

/** How many ready pods a workload owes. Scaling down lowers that, and scaling up does not raise it. */
export function owedBy({ name, controller, pods, wanted }: Tally, roster: Roster): number {
  if (name in roster.unhealthy || pods.some((pod) => hasCrashedAgain(roster, pod))) return 0;
  return Math.min(roster.healthy[name] ?? (controller ? pods.length : 0), wanted);
}
