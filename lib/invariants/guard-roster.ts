import { MINUTE } from '../base/duration.ts';
import type { KubeObject, Pod } from '../objects/kinds.ts';
import { containersOf, isReady } from '../objects/pod-state.ts';
import { CONTROLLER_KINDS, describeObject } from '../objects/revisions.ts';
import {
  isBackingOff,
  isLive,
  isPod,
  isRolledOut,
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
  /** By workload, what was wrong with it. These are not judged. */
  unhealthy: Record<string, string>;
  /** By workload and UID, the restarts of each pod that was ready but had just crashed. It may be in a loop. */
  shaky: Record<string, Record<string, number>>;
  /** With a selector, each controller's template: a new one may give its pods labels that the selector misses. */
  templates: Record<string, string | undefined>;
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
  const roster: Roster = { healthy: {}, unhealthy: {}, shaky: {}, templates: {} };
  const hasJustCrashed = (pod: Pod): boolean =>
    containersOf(pod).some(
      ({ restartCount, state }) =>
        restartCount > 0 && serverNow - Date.parse(state?.running?.startedAt ?? '') < BACKOFF_RESET_MS,
    );
  for (const tally of talliesOf(objects)) {
    const { name, controller, pods, ready, wanted } = tally;
    const ailment = ailmentOf(tally);
    // With a selector, a controller that has no pod here is out of scope.
    if (pods.length === 0 && (selector || !ailment)) continue;
    if (ailment) roster.unhealthy[name] = ailment;
    else roster.healthy[name] = Math.min(ready.length, wanted);
    const shaky = pods.filter(hasJustCrashed).map((pod) => [pod.metadata.uid, restartsOf(pod)]);
    if (shaky.length > 0) roster.shaky[name] = Object.fromEntries(shaky);
    if (selector && controller) roster.templates[name] = controller.spec?.templateDigest;
  }
  return roster;
}

export function hasCrashedAgain({ shaky }: Roster, pod: Pod): boolean {
  const before = shaky[workloadOf(pod) ?? '']?.[pod.metadata.uid];
  return before !== undefined && (restartsOf(pod) > before || containersOf(pod).some(isBackingOff));
}

function hasLeftScope({ name, controller }: Tally, { templates }: Roster): boolean {
  if (!controller || templates[name] === undefined) return false;
  return templates[name] !== controller.spec?.templateDigest && isRolledOut(controller);
}

/** How many ready pods a workload owes. Scaling down lowers that, and scaling up does not raise it. */
export function owedBy(tally: Tally, roster: Roster): number {
  const { name, controller, pods, wanted } = tally;
  if (name in roster.unhealthy) return 0;
  const owed = Math.min(roster.healthy[name] ?? (controller ? pods.length : 0), wanted);
  const crashed = name in roster.shaky ? pods.filter((pod) => !isReady(pod) && restartsOf(pod) > 0) : [];
  return Math.max(0, Math.min(owed, hasLeftScope(tally, roster) ? pods.length : owed) - crashed.length);
}

/** A bare pod has no controller, and a static pod goes with its node. */
const NOT_REPLACED = new RegExp(`^(pod|Node|${CONTROLLER_KINDS.join('|')}) `);

/** By workload whose controller we do not read, how many fewer pods it has than at the start. */
export function shrunkenOf(tallies: Tally[], { healthy }: Roster): [string, number][] {
  const counts = new Map(tallies.map(({ name, pods }) => [name, pods.length]));
  return Object.entries(healthy)
    .map(([name, had]): [string, number] => [name, had - (counts.get(name) ?? 0)])
    .filter(([name, missing]) => missing > 0 && !NOT_REPLACED.test(name));
}
