import { formatDuration } from '../base/duration.ts';
import { plural } from '../base/wording.ts';
import type { Pod } from '../objects/kinds.ts';
import { isHealthy, podCondition, readySince, wasDisrupted } from '../objects/pod-state.ts';
import { describePod, qualifiedName, targetOf } from '../objects/target.ts';
import { isPod, workloadOf } from '../objects/workload-state.ts';
import type { Change, Entry, Gap, Moment } from '../timeline/entries.ts';
import { type BudgetLife, budgetFinder, budgetLives } from './guard-budgets.ts';
import { type GuardHistory, guardInvariant } from './guard-history.ts';
import { allOf, evidenceOf, held, type Invariant, type Judgement, unknown, violated } from './invariant.ts';
import { isDeparture } from './pods.ts';
import { lowestAround } from './series.ts';

// Healthy pods are counted from the pods themselves, since a budget's own count lags and skips short dips. Only the loss
// of a healthy pod can open a dip, so a floor that rises with scaling opens none.

interface Dip {
  cause: Change<Pod>;
  floor: number;
  lowest: number;
  end?: Moment | undefined;
  /** It lies inside a gap, where the losses need not have come at once. */
  isUnseen?: boolean;
}

interface Account extends BudgetLife {
  healthy: number;
  /** The floor that it is held to: the last one that it met, less what its owner has taken away since. */
  met: number;
  dips: Dip[];
}

const isUp = ({ change, object }: Change<Pod>): boolean => change !== 'deleted' && isHealthy(object);
const openDip = ({ dips }: Account): Dip | undefined => (dips.at(-1)?.end ? undefined : dips.at(-1));

/** Each pod change on its own, but together those that one list found after a gap. */
function* batchesOf(entries: readonly Entry[]): Generator<{ changes: Change<Pod>[]; isGap: boolean }> {
  let gap: Gap | undefined;
  let found: Change<Pod>[] = [];
  for (const entry of entries) {
    const change = entry.type === 'change' && isPod(entry.object) ? (entry as Change<Pod>) : undefined;
    if (change && change.watch === gap?.watch && change.notBefore === gap.notBefore) {
      found.push(change);
      continue;
    }
    if (found.length > 0) yield { changes: found, isGap: true };
    [gap, found] = [entry.type === 'gap' ? entry : undefined, []];
    if (change) yield { changes: [change], isGap: false };
  }
  yield { changes: found, isGap: true };
}

function accountsOf(history: GuardHistory): Account[] {
  const accounts = budgetLives(history).map((life): Account => ({ ...life, healthy: 0, met: 0, dips: [] }));
  const accountsFor = budgetFinder(accounts);
  const up = new Map<string, { pod: Pod; workload: string | undefined; accounts: Account[] }>();
  const upByWorkload = new Map<string | undefined, number>();

  function count(pod: Pod, by: 1 | -1): Account[] {
    const counted = up.get(pod.metadata.uid) ?? { pod, workload: workloadOf(pod), accounts: accountsFor(pod) };
    if (by > 0) up.set(pod.metadata.uid, counted);
    else up.delete(pod.metadata.uid);
    upByWorkload.set(counted.workload, (upByWorkload.get(counted.workload) ?? 0) + by);
    for (const account of counted.accounts) account.healthy += by;
    return counted.accounts;
  }

  function wasIntended(loss: Change<Pod>, workload: string | undefined): boolean {
    if (!workload || workload in history.roster.unhealthy) return true;
    const pod = loss.object;
    if (wasDisrupted(pod)) return false;
    const isDeletion = isDeparture(loss);
    if (!isDeletion && history.crashing.has(workload)) return true;
    // A namespace that is being deleted loses its pods before their controllers.
    if (isDeletion && loss.at >= (history.abandoned.get(workload) ?? Number.POSITIVE_INFINITY)) return true;
    const kept = history.kept.get(workload);
    if (kept) return (upByWorkload.get(workload) ?? 0) >= lowestAround(kept, loss);
    // Of other controllers we do not know the scale, so a plain deletion is taken for their own doing.
    return isDeletion || pod.status?.phase === 'Succeeded';
  }

  function lose(loss: Change<Pod>, workload: string | undefined, touched: Account[]): void {
    const isIntended = wasIntended(loss, workload);
    for (const account of touched) {
      const floor = lowestAround(account.floors, loss);
      account.met = account.healthy + 1 >= floor ? floor : Math.min(account.met, floor);
      if (isIntended) account.met = Math.min(account.met, account.healthy);
      const dip = openDip(account);
      if (account.healthy >= account.met) continue;
      if (dip) dip.lowest = Math.min(dip.lowest, account.healthy);
      else account.dips.push({ cause: loss, floor: account.met, lowest: account.healthy });
    }
  }

  for (const pod of history.start.filter(isPod)) if (isHealthy(pod)) count(pod, 1);
  for (const account of accounts) {
    // Its pods outside the selector are not watched, and are taken to stay as they were.
    if (history.reach.selector) account.healthy = Math.max(account.healthy, account.healthyAtStart);
    const floor = account.floors[0]?.at === 0 ? account.floors[0].value : 0;
    if (account.healthy >= floor) account.met = floor;
  }

  for (const { changes, isGap } of batchesOf(history.later)) {
    const touched = new Set<Account>();
    // All the losses first: the worst that a gap can have hidden.
    for (const change of changes) {
      const before = up.get(change.object.metadata.uid);
      if (!before) continue;
      const stayed = isUp(change) && !(isGap && readySince(change.object) !== readySince(before.pod));
      for (const account of count(before.pod, -1)) touched.add(account);
      if (stayed) count(change.object, 1);
      else lose(change, before.workload, before.accounts);
    }
    for (const change of changes) {
      if (!isUp(change) || up.has(change.object.metadata.uid)) continue;
      for (const account of count(change.object, 1)) touched.add(account);
    }
    for (const account of touched) {
      const dip = openDip(account);
      if (!dip) continue;
      const isNew = isGap && dip.cause.notBefore === changes[0]?.notBefore;
      if (isNew) dip.lowest = account.healthy;
      if (account.healthy >= account.met) Object.assign(dip, { end: changes.at(-1), isUnseen: isNew });
    }
  }
  return accounts;
}

function fateOf(loss: Change<Pod>): string {
  const disruption = podCondition(loss.object, 'DisruptionTarget');
  if (disruption?.status === 'True') return `was disrupted (${disruption.reason})`;
  return isDeparture(loss) ? 'was deleted' : 'stopped being Ready';
}

function judgeAccount({ budget, dips }: Account, grace: number, lastSeen: number): Judgement {
  const name = `budget ${qualifiedName(budget.metadata)}`;
  const atLeast = ({ cause, end }: Dip): number => Math.max(0, (end?.notBefore ?? lastSeen) - cause.at);
  const atMost = ({ cause, end }: Dip): number => (end?.at ?? Number.POSITIVE_INFINITY) - cause.notBefore;
  const [first, ...others] = dips.filter((dip) => !dip.isUnseen && atLeast(dip) >= grace);
  if (first) {
    const { cause, floor, lowest, end } = first;
    const lasting = end ? `for ${formatDuration(end.at - cause.at)}` : 'and did not recover';
    const again = others.length > 0 ? `; it fell short ${plural(others.length, 'more time')}` : '';
    const why = `after ${describePod(targetOf(cause.object))} ${fateOf(cause)}`;
    return violated(`${name} needs ${plural(floor, 'healthy pod')} and had ${lowest} ${lasting}, ${why}${again}`, {
      at: cause.at,
    });
  }
  const doubt = dips.find((dip) => atMost(dip) >= grace);
  if (doubt?.isUnseen)
    return unknown(`the pods of ${name} changed during a gap, and too few stayed to show that it held`);
  if (doubt) return unknown(`${name} fell short, and it was not seen whether for as long as ${formatDuration(grace)}`);
  const evidence = dips.length > 0 ? [`${name} fell short ${plural(dips.length, 'time')}, within the grace`] : [];
  return held(name, { evidence });
}

export function budgetsKept(grace: number): Invariant {
  const guarantee = "a workload's healthy pods never fall below its disruption budget";
  return guardInvariant({ id: 'availability-within-budget', guarantee, kind: 'safety' }, (history) => {
    const { timeline, watches, start } = history;
    const accounts = accountsOf(history);
    const inScope = new Set(start.filter(isPod).flatMap(budgetFinder(accounts)));
    const judged = accounts.filter((account) => inScope.has(account) || account.dips.length > 0);
    if (judged.length === 0) return held('no disruption budget covers these workloads, so none has a floor to keep');
    const lastSeen = Math.min(...watches.map((watch) => timeline.syncedAt(watch) ?? 0));
    return allOf(
      judged.map((account) => judgeAccount(account, grace, lastSeen)),
      (parts) => held(`${plural(parts.length, 'budget')} kept enough healthy pods`, { evidence: evidenceOf(parts) }),
    );
  });
}
