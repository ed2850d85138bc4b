import type { Budget } from '../../kubernetes/objects/kinds.ts';
import type { Change } from '../../timeline/entries.ts';
import { extend, type Series } from './series.ts';

/** A PodDisruptionBudget for as long as it has one selector. */
export interface BudgetLife {
  object: Budget;
  /** How many healthy pods it requires, over time. */
  floors: Series<number>;
  /** The pods that it counted at the start. Its status may lag. */
  atStart: { expectedPods: number; currentHealthy: number };
}

const NO_PODS = { expectedPods: 0, currentHealthy: 0 };

function floorOf({ spec, status }: Budget): number | undefined {
  if (typeof spec?.minAvailable === 'number') return spec.minAvailable;
  // desiredHealthy is computed from the existing pods, so it drops to zero in an outage that leaves none.
  return status?.expectedPods ? status.desiredHealthy : undefined;
}

export function budgetLives(changes: readonly Change<Budget>[], startedAt: number): BudgetLife[] {
  const lives: BudgetLife[] = [];
  const current = new Map<string, BudgetLife>();
  const selectorOf = ({ spec }: Budget): string => JSON.stringify(spec?.selector ?? null);
  for (const change of changes) {
    const { object, at } = change;
    const when = at <= startedAt ? { notBefore: 0, at: 0 } : change;
    let life = current.get(object.metadata.uid);
    if (!life || selectorOf(life.object) !== selectorOf(object)) {
      if (life) extend(life.floors, when, 0);
      life = { object, floors: [{ notBefore: 0, at: 0, value: 0 }], atStart: NO_PODS };
      current.set(object.metadata.uid, life);
      lives.push(life);
    }
    if (at <= startedAt) life.atStart = { ...NO_PODS, ...object.status };
    const floor = change.change === 'deleted' ? 0 : floorOf(object);
    if (floor !== undefined) extend(life.floors, when, floor);
  }
  return lives;
}
