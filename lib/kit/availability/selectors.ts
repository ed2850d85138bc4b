import { groupBy } from '../../base/group-by.ts';
import { covers } from '../../kubernetes/objects/drain-rules.ts';
import {
  BUDGETS,
  type Budget,
  type KubeObject,
  type Pod,
  SERVICES,
  type Service,
} from '../../kubernetes/objects/kinds.ts';

export const isBudget = (object: KubeObject): object is Budget => object.kind === BUDGETS.kind;
export const isService = (object: KubeObject): object is Service => object.kind === SERVICES.kind;

/** A Service's selector in the form of a budget's. An empty one selects nothing, though a budget's selects all. */
function asBudget(object: Budget | Service): Budget {
  if (!isService(object)) return object;
  const matchLabels = object.spec?.selector ?? {};
  return { metadata: object.metadata, spec: Object.keys(matchLabels).length > 0 ? { selector: { matchLabels } } : {} };
}

const keysOf = (namespace = '', labels: Record<string, string> = {}): string[] =>
  Object.entries(labels).map(([key, value]) => `${namespace} ${key}=${value}`);

/** Finds what selects a pod without trying each: each selector is indexed by the rarest label that it requires. */
export function selectorIndex<T extends { object: Budget | Service }>(all: readonly T[]): (pod: Pod) => T[] {
  const selectors = all.map((item) => {
    const budget = asBudget(item.object);
    return { item, budget, keys: keysOf(budget.metadata.namespace, budget.spec?.selector?.matchLabels) };
  });
  const uses = groupBy(
    selectors.flatMap(({ keys }) => keys),
    (key) => key,
  );
  const rarestFirst = (a: string, b: string): number => (uses.get(a)?.length ?? 0) - (uses.get(b)?.length ?? 0);
  const filed = groupBy(selectors, ({ keys, budget }) => keys.sort(rarestFirst)[0] ?? budget.metadata.namespace ?? '');
  return (pod) => {
    const { namespace = '', labels } = pod.metadata;
    const candidates = [namespace, ...keysOf(namespace, labels)].flatMap((key) => filed.get(key) ?? []);
    return candidates.filter(({ budget }) => covers(budget, pod)).map(({ item }) => item);
  };
}

/** The budgets that select none of these pods, nor by their status any other. Most have a mistyped selector. */
export function idleBudgets(budgets: readonly Budget[], pods: readonly Pod[]): Budget[] {
  const unused = budgets.filter(({ status }) => !status?.expectedPods && !status?.currentHealthy);
  const selecting = selectorIndex(unused.map((object) => ({ object })));
  const used = new Set(unused.length > 0 ? pods.flatMap(selecting).map(({ object }) => object) : []);
  return unused.filter((budget) => !used.has(budget));
}
