import { plural } from '../../../base/wording.ts';
import type { WorkloadLife } from '../../../kit/availability/lives.ts';
import type { BudgetState } from './replay.ts';
import type { Replays } from './shortages.ts';

/** What a workload had to keep through the run, beside having its pods back by the deadline. */
export interface Requirements {
  budgets: { name: string; floor: number }[];
  /** Why it had to keep one ready pod, if it had to, as in "it has 3 replicas". */
  staysAvailable: string | undefined;
}

const floorOf = ({ floorAtStart, floor, healthy, life }: BudgetState): number =>
  floorAtStart || floor || Math.min(healthy, life.floors.at(-1)?.value ?? 0);

export function requirementsOf({ best, lives }: Replays, life: WorkloadLife): Requirements {
  const { budgets, stableOverTime } = best.of(life);
  const binding = [...budgets].filter((budget) => floorOf(budget) > 0);
  const counts =
    life.intents.length > 0 ? life.intents.map(({ value }) => value.wanted) : stableOverTime.map(({ value }) => value);
  const replicas = counts.reduce((most, count) => Math.max(most, count), 0);
  const service = [life.pods[0], life.pods.at(-1)].flatMap((pod) =>
    pod ? lives.servicesOf(pod.changes[0].object) : [],
  )[0];
  const isAlone = binding.some(({ workloads }) => workloads.size === 1);
  const asReplicated = replicas >= 2 && !isAlone && 'it has two or more replicas';
  const asServing =
    service &&
    (binding.length === 0 || !(isAlone || lives.isShared(service))) &&
    `Service ${service.object.metadata.name} selects it`;
  return {
    budgets: binding.map((budget) => ({ name: budget.life.object.metadata.name, floor: floorOf(budget) })),
    staysAvailable: asReplicated || asServing || undefined,
  };
}

/** To follow "had to keep". */
export function describeRequirements({ budgets, staysAvailable }: Requirements): string {
  const parts = [
    ...budgets.map(({ name, floor }) => `${plural(floor, 'healthy pod')}, by PodDisruptionBudget ${name}`),
    ...(staysAvailable ? [`1 ready pod, since ${staysAvailable}`] : []),
  ];
  return parts.join(', and ') || 'no minimum, but recover by the deadline';
}
