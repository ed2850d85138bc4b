import { groupBy } from '../../base/group-by.ts';
import { onFirstUse } from '../../base/on-first-use.ts';
import { type Budget, type KubeObject, NAMESPACES, type Pod, type Service } from '../../kubernetes/objects/kinds.ts';
import { containersOf, isTerminating } from '../../kubernetes/objects/pod-state.ts';
import { type Controller, revisionOf } from '../../kubernetes/objects/revisions.ts';
import { describeSubject, type Subject } from '../../kubernetes/objects/subject.ts';
import { isBackingOff, isLive, isPod, restartsOf } from '../../kubernetes/objects/workload-state.ts';
import type { Change, Entry, Moment } from '../../timeline/entries.ts';
import { type Baseline, baselinesIn, NEW_WORKLOAD, RUNS_TO_COMPLETION } from './baseline.ts';
import { type BudgetLife, budgetLives } from './budgets.ts';
import { type Intent, intentsOf } from './intents.ts';
import { withReleases } from './releases.ts';
import { isBudget, isService, selectorIndex } from './selectors.ts';
import { indexAt, type Series } from './series.ts';
import { isController, runsToCompletion, workloadFinder } from './workloads.ts';

export type Changes<T extends KubeObject> = [Change<T>, ...Change<T>[]];

export interface PodLife {
  workload: WorkloadLife;
  changes: Changes<Pod>;
  /** Which version of its workload's template it is of, counted in the order in which they were first seen. */
  revision: number;
  /** It was failing at the start, so its readiness is never counted on. */
  wasFailing: boolean;
}

export interface WorkloadLife {
  subject: Subject;
  baseline: Baseline;
  pods: PodLife[];
  controllers: Change<Controller>[];
  namespace: Change[];
  /** The changes that show it, or its namespace, being deleted. */
  removals: Change[];
  /** Empty when its scale is not known. */
  intents: Series<Intent>;
}

export interface ServiceLife {
  object: Service;
  since: Moment;
  until?: Moment | undefined;
}

/** A recording of workloads, sorted by workload. */
export interface Lives {
  entries: readonly Entry[];
  /** The entry after which the workloads are judged. */
  start: Entry;
  workloads: WorkloadLife[];
  /** By UID. */
  pods: Map<string, PodLife>;
  budgets: BudgetLife[];
  budgetsOf(pod: Pod): BudgetLife[];
  services: ServiceLife[];
  servicesOf(pod: Pod): ServiceLife[];
  /** Whether it also selects pods of another workload, which can answer for this one. */
  isShared(service: ServiceLife): boolean;
  /** By name. */
  namespaces: Map<string, Change[]>;
  /** The deletions of pods that only a list after a gap showed, so that an eviction would look the same. */
  unseen: Set<Entry>;
  /** Only the pods that match it were recorded. */
  hasSelector: boolean;
}

export const isRemoval = ({ change, object }: Change): boolean => change === 'deleted' || isTerminating(object);

export const lastBy = <T extends Change>(changes: T[], time: number): T | undefined => changes[indexAt(changes, time)];

export function livePodsAt({ pods }: WorkloadLife, time: number): Pod[] {
  return pods.flatMap(({ changes }) => {
    const last = lastBy(changes, time);
    return last && !isRemoval(last) && isLive(last.object) ? last.object : [];
  });
}

function serviceLives(changes: readonly Change<Service>[]): ServiceLife[] {
  const lives: ServiceLife[] = [];
  const current = new Map<string, ServiceLife>();
  for (const change of changes) {
    const { object } = change;
    const last = current.get(object.metadata.uid);
    const isSame = last && JSON.stringify(last.object.spec?.selector) === JSON.stringify(object.spec?.selector);
    if (isSame && change.change !== 'deleted') continue;
    if (last) last.until = change;
    if (change.change === 'deleted') continue;
    const life = { object, since: change };
    current.set(object.metadata.uid, life);
    lives.push(life);
  }
  return lives;
}

function objectsBefore(entries: readonly Entry[], start: Entry): KubeObject[] {
  const objects = new Map<string, KubeObject>();
  for (const entry of entries.slice(0, entries.indexOf(start))) {
    if (entry.type !== 'change') continue;
    if (entry.change === 'deleted') objects.delete(entry.object.metadata.uid);
    else objects.set(entry.object.metadata.uid, entry.object);
  }
  return [...objects.values()];
}

/** The UIDs of the pods that restarted after that time, and the names of the workloads whose later pods did. */
function crashingAfter(pods: Iterable<Changes<Pod>>, time: number, nameOf: (pod: Pod) => string): Set<string> {
  return new Set(
    [...pods].flatMap((changes) => {
      const [before, { object }] = [lastBy(changes, time)?.object, changes.at(-1) as Change<Pod>];
      const hasCrashed =
        restartsOf(object) > (before ? restartsOf(before) : 0) || containersOf(object).some(isBackingOff);
      return hasCrashed ? (before ? object.metadata.uid : nameOf(object)) : [];
    }),
  );
}

/** A controller that is deleted with `--cascade=orphan` is meant to leave its pods running. */
function withoutOrphaning(changes: Change<Controller>[]): Change<Controller>[] {
  const orphaning = new Set(
    changes.flatMap(({ object: { metadata } }) => (metadata.finalizers?.includes('orphan') ? metadata.uid : [])),
  );
  return changes.filter((change) => !(orphaning.has(change.object.metadata.uid) && isRemoval(change)));
}

/** `recorded` has pods, their controllers, budgets, Services and namespaces. `serverNow` is the server's time at `start`. */
export function livesOf(recorded: readonly Entry[], start: Entry, serverNow: number, hasSelector: boolean): Lives {
  const services = serviceLives(
    recorded.filter((entry): entry is Change<Service> => entry.type === 'change' && isService(entry.object)),
  );
  const servicesOf = selectorIndex(services);
  const entries = withReleases(recorded, (was, is) => {
    const [had, has] = [servicesOf(was), servicesOf(is)];
    return had.length > 0 && had.every((service) => has.includes(service));
  });
  const changes = entries.filter((entry) => entry.type === 'change');
  const of = <T extends KubeObject>(is: (object: KubeObject) => object is T): Change<T>[] =>
    changes.filter((change): change is Change<T> => is(change.object));
  const workloadOf = workloadFinder(of(isController).map(({ object }) => object));
  const nameOf = (object: KubeObject): string => describeSubject(workloadOf(object));
  const byPod = groupBy(of<Pod>(isPod), ({ object }) => object.metadata.uid);
  const crashing = crashingAfter(byPod.values(), start.at, nameOf);
  const crashesAgain = (pod: Pod): boolean => crashing.has(pod.metadata.uid) || crashing.has(nameOf(pod));
  const baselines = baselinesIn(objectsBefore(entries, start), serverNow, hasSelector, crashesAgain);
  const controllers = groupBy(withoutOrphaning(of(isController)), ({ object }) => nameOf(object));
  const namespaces = groupBy(
    changes.filter(({ object }) => object.kind === NAMESPACES.kind),
    ({ object }) => object.metadata.name,
  );
  const budgets = budgetLives(of<Budget>(isBudget), start.at);
  const budgetsOf = selectorIndex(budgets);
  const isServing = (pod: Pod): boolean => budgetsOf(pod).length + servicesOf(pod).length > 0;

  const workloads = new Map<string, WorkloadLife>();
  function lifeOf(object: KubeObject): WorkloadLife {
    const subject = workloadOf(object);
    const name = describeSubject(subject);
    const known = workloads.get(name);
    if (known) return known;
    const isBatch = isPod(object) && runsToCompletion(subject, object, isServing);
    const baseline =
      baselines.get(name) ?? (isBatch ? { ...NEW_WORKLOAD, notJudged: RUNS_TO_COMPLETION } : NEW_WORKLOAD);
    const own = controllers.get(name) ?? [];
    const intents = baseline.wanted !== undefined || baseline === NEW_WORKLOAD ? intentsOf(own, start.at) : [];
    const namespace = namespaces.get(subject.namespace ?? '') ?? [];
    const removals = [...namespace, ...own.filter(({ object }) => object.kind === subject.kind)].filter(isRemoval);
    const life = { subject, removals, baseline, pods: [], controllers: own, namespace, intents };
    workloads.set(name, life);
    return life;
  }

  const pods = new Map<string, PodLife>();
  const revisions = new Map<string, number>();
  for (const [uid, own] of byPod) {
    const [first] = own;
    const workload = lifeOf(first.object);
    const key = `${describeSubject(workload.subject)} ${revisionOf(first.object)}`;
    const revision = revisions.get(key) ?? revisions.size;
    revisions.set(key, revision);
    const life = { workload, changes: own, revision, wasFailing: workload.baseline.failing.includes(uid) };
    workload.pods.push(life);
    pods.set(uid, life);
  }
  if (!hasSelector) for (const [{ object }] of controllers.values()) lifeOf(object);

  const isInScope = (life: WorkloadLife): boolean =>
    baselines.has(describeSubject(life.subject)) ||
    [...life.pods.flatMap((pod) => pod.changes[0]), ...life.controllers].some(({ at }) => at > start.at);
  const inScope = [...workloads.values()].filter(isInScope);
  const selected = onFirstUse(() => {
    const pairs = [...pods.values()].flatMap(({ workload, changes }) =>
      servicesOf(changes[0].object).map((service) => ({ service, workload })),
    );
    return groupBy(pairs, ({ service }) => service);
  });
  const isShared = (service: ServiceLife): boolean =>
    new Set(
      selected()
        .get(service)
        ?.map(({ workload }) => workload),
    ).size > 1;
  const gaps = new Set(entries.flatMap((entry) => (entry.type === 'gap' ? `${entry.watch} ${entry.notBefore}` : [])));
  const unseen = new Set(
    changes.filter(({ change, watch, notBefore }) => change === 'deleted' && gaps.has(`${watch} ${notBefore}`)),
  );
  return {
    entries,
    start,
    unseen,
    isShared,
    workloads: inScope,
    pods,
    budgets,
    budgetsOf,
    services,
    servicesOf,
    namespaces,
    hasSelector,
  };
}
