import { groupBy } from '../../../base/group-by.ts';
import { mostRequired } from '../../../kit/availability/baseline.ts';
import type { BudgetLife } from '../../../kit/availability/budgets.ts';
import { type Count, type Dip, isTimed, openDip, trackDips } from '../../../kit/availability/dips.ts';
import { type Lives, livePodsAt, type WorkloadLife, type WorkloadPod } from '../../../kit/availability/lives.ts';
import { during, extend, type Series, valueAt } from '../../../kit/availability/series.ts';
import { type Assumption, type Transition, withTransitions } from '../../../kit/availability/transitions.ts';
import type { Pod } from '../../../kubernetes/objects/kinds.ts';
import type { Entry, Moment } from '../../../timeline/entries.ts';
import { excuseFor, type LossExcuse, SKEW_MS } from './excuses.ts';

/** What one workload went through. */
export interface Availability {
  life: WorkloadLife;
  ready: number;
  /** Its ready pods that were not failing at the start. */
  stable: number;
  /** How many stable pods it would have without the unexcused losses. */
  expected: number;
  /** The most stable pods that it has had at its present scale. */
  attained: number;
  /** The last unexcused loss. */
  lastLoss?: Transition;
  stableOverTime: Series<number>;
  attainedOverTime: Series<number>;
  budgets: Set<BudgetState>;
  /** Each time with no ready pod, whatever the reason. */
  downtimes: Dip[];
  /** The parts of those in which it had to have a ready pod, and that nothing excuses. */
  outages: Dip[];
}

export interface BudgetState {
  life: BudgetLife;
  healthy: number;
  /** The minimum that applies: the last one that it met, or its healthy pods at the start. */
  floor: number;
  floorAtStart: number;
  workloads: Set<Availability>;
  dips: Dip[];
}

export interface Replay {
  of(life: WorkloadLife): Availability;
  /** By the pod's change, the losses that something explains or may explain. */
  excuses: Map<Entry, LossExcuse>;
}

export interface ReplayOptions {
  assume: Assumption;
  /** An older stored run may not have recorded Services. */
  knowsServices: boolean;
  /** Entries to leave out of the replay. */
  ignoring?: ReadonlySet<Entry> | undefined;
}

const missingFrom = ({ expected, stable }: Availability): number => Math.max(0, expected - stable);

/** Follows every workload and budget through the recording, in one pass. */
export function replay(lives: Lives, { assume, knowsServices, ignoring }: ReplayOptions): Replay {
  const workloads = new Map<WorkloadLife, Availability>();
  const budgets = new Map<BudgetLife, BudgetState>(
    lives.budgets.map((life) => [
      life,
      { life, healthy: 0, floor: 0, floorAtStart: 0, workloads: new Set(), dips: [] },
    ]),
  );
  /** By UID, the budgets that count each ready pod. */
  const counting = new Map<string, BudgetState[]>();
  const excuses = new Map<Entry, LossExcuse>();
  const rescaled = lives.workloads.filter(({ intents }) => intents.length > 1);
  const rescaling = new Map<Entry, WorkloadLife>(
    rescaled.flatMap((life) => life.controllers.map((each) => [each, life])),
  );
  let hasStarted = false;

  function of(life: WorkloadLife): Availability {
    const counts = { ready: 0, stable: 0, expected: 0, attained: 0, stableOverTime: [], attainedOverTime: [] };
    const workload = workloads.get(life) ?? { life, ...counts, budgets: new Set(), downtimes: [], outages: [] };
    workloads.set(life, workload);
    return workload;
  }

  function scaleAt({ life }: Availability, when: Moment): number {
    const scales = during(life.intents, when).flatMap(({ value }) => (value.isGuessed ? [] : value.wanted));
    if (scales.length === 0) return Number.POSITIVE_INFINITY;
    return assume === 'best' ? Math.min(...scales) : Math.max(...scales);
  }

  /** A workload must keep the most ready pods that it has had, up to its scale. */
  function rescale(workload: Availability, scale: number, when: Moment): void {
    const { baseline } = workload.life;
    // A failing pod's replacement is Ready between its crashes too.
    const most =
      baseline.failing.length === 0 ? scale : mostRequired(baseline, Number.isFinite(scale) ? scale : baseline.ready);
    workload.expected = Math.min(most, Math.max(workload.expected, workload.stable));
    workload.attained = Math.min(most, Math.max(workload.attained, workload.stable));
    extend(workload.attainedOverTime, when, workload.attained);
  }

  function count({ workload: life, wasFailing }: WorkloadPod, by: 1 | -1, when: Moment): void {
    const workload = of(life);
    workload.ready += by;
    if (!wasFailing && !life.baseline.notJudged) workload.stable += by;
    extend(workload.stableOverTime, when, workload.stable);
  }

  function cover(pod: Pod, workload: Availability): void {
    const covering = lives.budgetsOf(pod).flatMap((life) => budgets.get(life) ?? []);
    counting.set(pod.metadata.uid, covering);
    for (const budget of covering) {
      budget.healthy += 1;
      budget.workloads.add(workload);
      workload.budgets.add(budget);
    }
  }

  function uncover({ metadata }: Pod): BudgetState[] {
    const covering = counting.get(metadata.uid) ?? [];
    counting.delete(metadata.uid);
    for (const budget of covering) budget.healthy -= 1;
    return covering;
  }

  function trackBudget(budget: BudgetState, when: Count['when'], loss?: Transition): void {
    const { healthy, floor, dips } = budget;
    if (!loss && !openDip(dips)) return;
    const missing = healthy < floor ? [...budget.workloads].reduce((sum, each) => sum + missingFrom(each), 0) : 0;
    trackDips(dips, { ready: healthy, needed: Math.min(floor, healthy + missing), when, loss }, assume);
  }

  function track(workload: Availability, when: Count['when'], outageBy?: Transition, downtimeBy?: Transition): void {
    const { ready, expected } = workload;
    trackDips(workload.downtimes, { ready, needed: 1, when, loss: downtimeBy }, assume);
    trackDips(workload.outages, { ready, needed: Math.min(1, expected), when, loss: outageBy }, assume);
  }

  function mustStayAvailable(workload: Availability, loss: Transition, covering: BudgetState[]): boolean {
    const { attained, life } = workload;
    const replicas = life.baseline.wanted ?? (life.intents.length > 0 ? 0 : livePodsAt(life, loss.at + SKEW_MS).length);
    if (Math.min(scaleAt(workload, loss), Math.max(attained, replicas)) >= 2) return true;
    const services = lives
      .servicesOf(loss.pod)
      .filter(({ since, until }) => since.notBefore <= loss.at && (!until || until.at >= loss.notBefore));
    if (covering.some(({ floor }) => floor > 0)) return !services.every(lives.isShared);
    return services.length > 0 || (!knowsServices && assume === 'worst');
  }

  /** Lowers what is expected of the workload if something excuses the loss, and returns whether it does. */
  function excuse(pod: WorkloadPod, loss: Transition): boolean {
    const workload = of(pod.workload);
    const { ready, stable, expected, attained } = workload;
    const found = excuseFor(lives, pod, loss, ready, attained);
    if (found) excuses.set(loss.change, found);
    // An outage may have come before whatever excuses a loss inside a gap.
    if (!found || (assume === 'worst' && (!found.isCertain || loss.isUnseen))) return false;
    const left = found.setsTheCount || loss.isUnseen ? stable : Math.max(stable, expected - 1);
    workload.expected = Math.min(expected, left);
    return true;
  }

  function reconsider(workload: Availability, when: Count['when']): void {
    for (const budget of workload.budgets) trackBudget(budget, when);
    track(workload, when);
  }

  function lose(pod: WorkloadPod, loss: Transition): void {
    const workload = of(pod.workload);
    const { stable } = workload;
    if (hasStarted) rescale(workload, scaleAt(workload, loss), loss);
    count(pod, -1, loss);
    const covering = uncover(loss.pod);
    if (!hasStarted) return;

    const wasStable = workload.stable < stable;
    const counts = wasStable && !excuse(pod, loss);
    if (counts) workload.lastLoss = loss;
    for (const budget of covering) {
      const floors = during(budget.life.floors, { notBefore: loss.notBefore, at: loss.at + SKEW_MS });
      const had = budget.healthy + 1;
      const values = floors.map(({ value }) => value);
      const mayHaveMet = assume === 'worst' && !isTimed(loss) ? values.filter((value) => value <= had) : [];
      const floor = Math.max(Math.min(...values), ...mayHaveMet);
      budget.floor = Math.min(floor, had >= floor || budget.floor === 0 ? had : budget.floor);
      // A failing pod that was Ready for a moment may have hidden that a stable one is missing.
      const hidden = wasStable ? undefined : [...budget.workloads].find(missingFrom)?.lastLoss;
      trackBudget(budget, loss, counts ? loss : hidden);
    }
    const isOutage = workload.ready === 0 && mustStayAvailable(workload, loss, covering);
    track(workload, loss, isOutage ? loss : undefined, workload.attained > 0 || wasStable ? loss : undefined);
  }

  function begin(): void {
    const present = [...lives.pods.values()].flatMap(
      ({ changes }) => changes.findLast(({ at }) => at <= lives.start.at) ?? [],
    );
    const recorded = groupBy(
      present.flatMap(({ object }) => (lives.hasSelector ? lives.budgetsOf(object) : [])),
      (life) => life,
    );
    for (const budget of budgets.values()) {
      // Its pods outside the selector are not watched, and are taken to stay as they were.
      const { expectedPods, currentHealthy } = budget.life.atStart;
      const hidden = Math.min(currentHealthy - budget.healthy, expectedPods - (recorded.get(budget.life)?.length ?? 0));
      if (lives.hasSelector) budget.healthy += Math.max(0, hidden);
      budget.floor = Math.min(budget.healthy, valueAt(budget.life.floors, 0) ?? 0);
      budget.floorAtStart = budget.floor;
    }
  }

  function follow(pod: WorkloadPod, event: Transition): void {
    const workload = of(pod.workload);
    if (event.type === 'gained') count(pod, 1, event);
    if (event.type === 'relabelled') uncover(event.pod);
    if (event.type === 'gained' || event.type === 'relabelled') cover(event.pod, workload);
    if (event.type === 'removed' && hasStarted && !pod.wasFailing) excuse(pod, event);
    reconsider(workload, event);
  }

  const entries = ignoring ? lives.entries.filter((entry) => !ignoring.has(entry)) : lives.entries;
  for (const event of withTransitions(entries, assume)) {
    if ('pod' in event) {
      const pod = lives.pods.get(event.pod.metadata.uid) as WorkloadPod;
      if (event.type === 'lost') lose(pod, event);
      else follow(pod, event);
      continue;
    }
    hasStarted ||= event === lives.start;
    if (event === lives.start) begin();
    const life = rescaling.get(event);
    if (!life || !hasStarted || event.type !== 'change') continue;
    rescale(of(life), valueAt(life.intents, event.at)?.wanted ?? 0, event);
    reconsider(of(life), event);
  }
  return { of, excuses };
}
