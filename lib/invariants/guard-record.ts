import { BUDGETS, DAEMON_SETS, DEPLOYMENTS, PODS, STATEFUL_SETS } from '../objects/kinds.ts';
import { type Mark, markOf, type Watch, watchOf } from '../timeline/entries.ts';
import type { Roster } from './guard-roster.ts';

/** Where the user's objects are watched. An empty name stands for every namespace. */
export interface Reach {
  pods: string[];
  /** Controllers and budgets need not carry their pods' labels, so the selector does not apply to them. */
  owners: string[];
  selector: string;
}

export const REACH = markOf<Reach>('guard-reach');
/** Made just after a list of everything. The judging starts here. */
export const ROSTER = markOf<Roster>('guard-roster');

export const GUARDED_OWNERS = [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS, BUDGETS];

export type GuardedWatch = Watch & { namespace: string };

export function guardedWatches({ pods, owners }: Reach): GuardedWatch[] {
  const sites = [
    ...pods.map((namespace) => ({ resource: PODS, namespace })),
    ...owners.flatMap((namespace) => GUARDED_OWNERS.map((resource) => ({ resource, namespace }))),
  ];
  return sites.map(({ resource, namespace }) => ({
    ...watchOf(`guarded-${resource.plural}${namespace && `-in-${namespace}`}`, resource as Watch['resource']),
    namespace,
  }));
}

export const AT_THE_END = 'at the end';
const READY_DUE = 'ready-due ';
export const READY_OVER = 'ready-over ';

/** One wait for the workloads to be ready, as in "before node-drain". `over` is made just after a list, and says whether they were. */
export function readyCheck(occasion: string): { due: Mark<void>; over: Mark<boolean> } {
  return { due: markOf(READY_DUE + occasion), over: markOf(READY_OVER + occasion) };
}
