import { covers } from '../objects/drain-rules.ts';
import { BUDGETS, type Budget, type KubeObject, type Pod } from '../objects/kinds.ts';
import type { Moment } from '../timeline/entries.ts';
import type { GuardHistory } from './guard-history.ts';
import { extend, type Series } from './series.ts';

/** A budget for as long as it has one selector. */
export interface BudgetLife {
  budget: Budget;
  /** The healthy pods that it asked for, as Kubernetes worked them out. */
  floors: Series;
  /** The healthy pods that it counted at the start. */
  healthyAtStart: number;
}

const isBudget = (object: KubeObject): object is Budget => object.kind === BUDGETS.kind;

export function budgetLives({ start, later }: GuardHistory): BudgetLife[] {
  const lives: BudgetLife[] = [];
  const current = new Map<string, BudgetLife>();
  const selectorOf = ({ spec }: Budget): string => JSON.stringify(spec?.selector ?? null);

  function see(budget: Budget, when: Moment, isGone: boolean): void {
    const { expectedPods = 0, desiredHealthy = 0, currentHealthy = 0 } = budget.status ?? {};
    let life = current.get(budget.metadata.uid);
    if (!life || selectorOf(life.budget) !== selectorOf(budget)) {
      if (life) extend(life.floors, when, 0);
      life = { budget, floors: [], healthyAtStart: when.at === 0 ? currentHealthy : 0 };
      current.set(budget.metadata.uid, life);
      lives.push(life);
    }
    // The floor is worked out from the pods, so it is zero in the very outage in which none is left.
    if (isGone || expectedPods > 0) extend(life.floors, when, isGone ? 0 : desiredHealthy);
  }

  for (const budget of start.filter(isBudget)) see(budget, { notBefore: 0, at: 0 }, false);
  for (const entry of later) {
    if (entry.type === 'change' && isBudget(entry.object)) see(entry.object, entry, entry.change === 'deleted');
  }
  return lives;
}

/** Finds a pod's budgets without trying each: a budget is filed under the rarest label that it asks for. */
export function budgetFinder<T extends { budget: Budget }>(all: readonly T[]): (pod: Pod) => T[] {
  const keysOf = (namespace = '', labels: Record<string, string> = {}): string[] =>
    Object.entries(labels).map(([key, value]) => `${namespace} ${key}=${value}`);
  const askedBy = ({ budget }: T): string[] => keysOf(budget.metadata.namespace, budget.spec?.selector?.matchLabels);
  const uses = new Map<string, number>();
  for (const key of all.flatMap(askedBy)) uses.set(key, (uses.get(key) ?? 0) + 1);

  const filed = new Map<string, T[]>();
  for (const each of all) {
    const [key = each.budget.metadata.namespace ?? ''] = askedBy(each).sort(
      (a, b) => (uses.get(a) ?? 0) - (uses.get(b) ?? 0),
    );
    filed.set(key, [...(filed.get(key) ?? []), each]);
  }
  return (pod) => {
    const { namespace = '', labels } = pod.metadata;
    const candidates = [namespace, ...keysOf(namespace, labels)].flatMap((key) => filed.get(key) ?? []);
    return candidates.filter(({ budget }) => covers(budget, pod));
  };
}
