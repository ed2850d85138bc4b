import { groupBy } from '../../base/group-by.ts';
import { onFirstUse } from '../../base/on-first-use.ts';
import { type KubeObject, NAMESPACES, type Namespace, type Pod } from '../../kubernetes/objects/kinds.ts';
import { isFinished, isTerminating } from '../../kubernetes/objects/pod-state.ts';
import { type Controller, revisionOf } from '../../kubernetes/objects/revisions.ts';
import { describeSubject, type Subject } from '../../kubernetes/objects/subject.ts';
import { isLive, isPod } from '../../kubernetes/objects/workload-state.ts';
import type { Change, Entry } from '../../timeline/entries.ts';
import { BATCH_WORKLOAD, type Baseline, baselinesIn, crashesAfter, NEW_WORKLOAD, objectsBefore } from './baseline.ts';
import { type BudgetLife, budgetLives } from './budgets.ts';
import { type Intent, intentsOf } from './intents.ts';
import { withReleases } from './releases.ts';
import { isBudget, isService, selectorIndex } from './selectors.ts';
import { indexAt, type Series } from './series.ts';
import { type ServiceLife, serviceLives } from './services.ts';
import { isController, runsToCompletion, workloadFinder } from './workloads.ts';

export interface WorkloadPod {
  workload: WorkloadLife;
  changes: [Change<Pod>, ...Change<Pod>[]];
  /** The revision of its workload's pod template, numbered in the order in which they were first seen. */
  revision: number;
  /** It was failing at the start, so it is never counted as ready. */
  wasFailing: boolean;
}

export interface WorkloadLife {
  subject: Subject;
  baseline: Baseline;
  pods: WorkloadPod[];
  controllers: Change<Controller>[];
  namespace: Change[];
  /** The changes that show it, or its namespace, being deleted. */
  removals: Change[];
  /** Empty when its scale is not known. */
  intents: Series<Intent>;
}

/** A recording's changes, grouped by workload and by pod. */
export interface Lives {
  entries: readonly Entry[];
  /** The entry after which the workloads are judged. */
  start: Entry;
  workloads: WorkloadLife[];
  /** By UID. */
  pods: Map<string, WorkloadPod>;
  budgets: BudgetLife[];
  budgetsOf(pod: Pod): BudgetLife[];
  services: ServiceLife[];
  servicesOf(pod: Pod): ServiceLife[];
  /** Whether it also selects pods of another workload, which can serve its traffic. */
  isShared(service: ServiceLife): boolean;
  /** By name. */
  namespaces: Map<string, Change[]>;
  /** Deletions that only the list after a gap showed. They cannot be told from evictions. */
  unseen: Set<Entry>;
  /** Only the pods that match it were recorded. */
  hasSelector: boolean;
}

export const isRemoval = ({ change, object }: Change): boolean => change === 'deleted' || isTerminating(object);

export const lastBy = <T extends Change>(changes: T[], time: number): T | undefined => changes[indexAt(changes, time)];

/** The change in which the pod began to terminate, or finished. */
export const endOf = ({ changes }: WorkloadPod): Change<Pod> | undefined =>
  changes.find((change) => isRemoval(change) || isFinished(change.object));

export function livePodsAt({ pods }: WorkloadLife, time: number): Pod[] {
  return pods.flatMap(({ changes }) => {
    const last = lastBy(changes, time);
    return last && !isRemoval(last) && isLive(last.object) ? last.object : [];
  });
}

const isNamespace = (object: KubeObject): object is Namespace => object.kind === NAMESPACES.kind;

const changesOf = <T extends KubeObject>(entries: readonly Entry[], is: (object: KubeObject) => object is T) =>
  entries.filter((entry): entry is Change<T> => entry.type === 'change' && is(entry.object));

/** A controller that is deleted with `--cascade=orphan` is meant to leave its pods running. */
function withoutOrphaning(changes: Change<Controller>[]): Change<Controller>[] {
  const orphaning = new Set(
    changes.flatMap(({ object: { metadata } }) => (metadata.finalizers?.includes('orphan') ? metadata.uid : [])),
  );
  return changes.filter((change) => !(orphaning.has(change.object.metadata.uid) && isRemoval(change)));
}

function deletedInGaps(entries: readonly Entry[]): Set<Entry> {
  const gaps = new Set(entries.flatMap((entry) => (entry.type === 'gap' ? `${entry.watch} ${entry.notBefore}` : [])));
  const deletions = entries.filter((entry): entry is Change => entry.type === 'change' && entry.change === 'deleted');
  return new Set(deletions.filter(({ watch, notBefore }) => gaps.has(`${watch} ${notBefore}`)));
}

/** `recorded` has pods, their controllers, budgets, Services and namespaces. `serverNow` is the server's time at `start`. */
export function livesOf(recorded: readonly Entry[], start: Entry, serverNow: number, hasSelector: boolean): Lives {
  const services = serviceLives(changesOf(recorded, isService));
  const servicesOf = selectorIndex(services);
  const { entries, byPod } = withReleases(recorded, servicesOf);
  const controllerChanges = changesOf(entries, isController);
  const workloadOf = workloadFinder(controllerChanges.map(({ object }) => object));
  const nameOf = (object: KubeObject): string => describeSubject(workloadOf(object));
  const crashesAgain = crashesAfter(byPod.values(), start.at, nameOf);
  const baselines = baselinesIn(objectsBefore(entries, start), serverNow, hasSelector, crashesAgain);
  const controllers = groupBy(withoutOrphaning(controllerChanges), ({ object }) => nameOf(object));
  const namespaces = groupBy(changesOf(entries, isNamespace), ({ object }) => object.metadata.name);
  const budgets = budgetLives(changesOf(entries, isBudget), start.at);
  const budgetsOf = selectorIndex(budgets);
  const isServing = (pod: Pod): boolean => budgetsOf(pod).length + servicesOf(pod).length > 0;

  const workloads = new Map<string, WorkloadLife>();
  function lifeOf(object: KubeObject): WorkloadLife {
    const subject = workloadOf(object);
    const name = describeSubject(subject);
    const known = workloads.get(name);
    if (known) return known;
    const isBatch = isPod(object) && runsToCompletion(subject, object, isServing);
    const baseline = baselines.get(name) ?? (isBatch ? BATCH_WORKLOAD : NEW_WORKLOAD);
    const own = controllers.get(name) ?? [];
    const intents = baseline.wanted !== undefined || baseline === NEW_WORKLOAD ? intentsOf(own, start.at) : [];
    const namespace = namespaces.get(subject.namespace ?? '') ?? [];
    const removals = [...namespace, ...own.filter(({ object }) => object.kind === subject.kind)].filter(isRemoval);
    const life = { subject, removals, baseline, pods: [], controllers: own, namespace, intents };
    workloads.set(name, life);
    return life;
  }

  const pods = new Map<string, WorkloadPod>();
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
  const selected = onFirstUse(() => {
    const pairs = [...pods.values()].flatMap(({ workload, changes }) =>
      servicesOf(changes[0].object).map((service) => ({ service, workload })),
    );
    return groupBy(pairs, ({ service }) => service);
  });
  const isShared = (service: ServiceLife): boolean => {
    const pairs = selected().get(service) ?? [];
    return pairs.some(({ workload }) => workload !== pairs[0]?.workload);
  };
  return {
    entries,
    start,
    unseen: deletedInGaps(entries),
    isShared,
    workloads: [...workloads.values()].filter(isInScope),
    pods,
    budgets,
    budgetsOf,
    services,
    servicesOf,
    namespaces,
    hasSelector,
  };
}
