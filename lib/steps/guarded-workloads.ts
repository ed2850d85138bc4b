import pLimit from 'p-limit';
import { SECOND } from '../base/duration.ts';
import { Trouble } from '../base/errors.ts';
import { together } from '../base/together.ts';
import { plural, some } from '../base/wording.ts';
import type { Scope } from '../cluster/client.ts';
import type { Run } from '../engine/run.ts';
import { budgetFinder } from '../invariants/guard-budgets.ts';
import { NOTHING_HEALTHY } from '../invariants/guard-history.ts';
import {
  type GuardedWatch,
  guardedWatches,
  REACH,
  type Reach,
  ROSTER,
  readyCheck,
} from '../invariants/guard-record.ts';
import { owedBy, type Roster, rosterOf, shrunkenOf, type Tally, talliesOf } from '../invariants/guard-roster.ts';
import { ALL_NODES } from '../invariants/node-record.ts';
import { BUDGETS, type KubeObject, NAMESPACES, PODS } from '../objects/kinds.ts';
import { MANAGED_BY, selectorOf } from '../objects/ownership.ts';
import { isPod } from '../objects/workload-state.ts';

export interface Guarded {
  /** Separated by commas. */
  namespaces: string;
  selector: string;
}

/** With a selector's pods in more namespaces than this, one watch of the whole cluster is the lighter. */
const MOST_NAMESPACES = 20;
const LISTS_AT_ONCE = 8;
const EVERYWHERE = [''];

const podSelector = (selector: string): string =>
  [selector, selectorOf(MANAGED_BY).replace('=', '!=')].filter(Boolean).join();

async function reachOf({ cluster }: Run, { namespaces, selector }: Guarded): Promise<Reach> {
  const named = [...new Set(namespaces.split(',').flatMap((name) => name.trim() || []))];
  for (const name of named) {
    if (await cluster.get(NAMESPACES, { name })) continue;
    throw new Trouble(`there is no namespace ${name}`, { remedy: 'Correct the parameter namespaces.' });
  }
  if (named.length > 0) return { pods: named, owners: named, selector };
  const found = new Set<string>();
  for await (const { items } of cluster.pages(PODS, { labelSelector: podSelector(selector) }, 'metadata')) {
    for (const { metadata } of items) found.add(metadata.namespace ?? '');
  }
  return { pods: EVERYWHERE, owners: found.size > MOST_NAMESPACES ? EVERYWHERE : [...found], selector };
}

function objectsNow(run: Run): KubeObject[] {
  return guardedWatches(run.recall(REACH).value).flatMap((watch) => run.objects(watch));
}

/** A pass says nothing of what was not guarded, so the result names that. */
function noteReach(run: Run, { pods: namespaces }: Reach, { healthy, unhealthy }: Roster): void {
  const objects = objectsNow(run);
  const budgetsOf = budgetFinder(objects.filter(({ kind }) => kind === BUDGETS.kind).map((budget) => ({ budget })));
  const peopled = new Set(objects.filter(isPod).map(({ metadata }) => metadata.namespace));
  const unbudgeted = talliesOf(objects).filter(
    ({ name, pods }) => name in healthy && pods.every((pod) => budgetsOf(pod).length === 0),
  );
  const notes = {
    'Unhealthy at the start, and left out': Object.entries(unhealthy).map(([name, why]) => `${name} (${why})`),
    'With no disruption budget, so availability is not judged': unbudgeted.map(({ name }) => name),
    'With no pod in scope': namespaces.filter((name) => name && !peopled.has(name)).map((name) => `namespace ${name}`),
  };
  for (const [what, names] of Object.entries(notes)) if (names.length > 0) run.note(`${what}: ${some(names, 20)}`);
}

/** Starts recording the user's workloads, and marks how they were. Throws a Trouble when there is nothing to guard. */
export async function recordWorkloads(run: Run, guarded: Guarded): Promise<void> {
  const { value: reach } = await run.remember(REACH, () => reachOf(run, guarded));
  await run.watch(ALL_NODES, {});
  const scopeOf = ({ namespace, resource }: GuardedWatch): Scope => ({
    namespace: namespace || undefined,
    labelSelector: resource === PODS ? podSelector(reach.selector) : undefined,
  });
  const inTurn = pLimit(LISTS_AT_ONCE);
  await together(guardedWatches(reach).map((watch) => inTurn(() => run.watch(watch, scopeOf(watch)))));
  const { value: roster } = await run.remember(ROSTER, async () => {
    await run.sync();
    return rosterOf(objectsNow(run), run.cluster.serverNow(), reach.selector);
  });
  noteReach(run, reach, roster);
  const count = Object.keys(roster.healthy).length;
  if (count > 0) return run.say(`guarding ${plural(count, 'workload')}`);
  const unhealthy = Object.keys(roster.unhealthy);
  if (unhealthy.length > 0) throw new Trouble(`${NOTHING_HEALTHY}: ${some(unhealthy)}`);
  const where = guarded.namespaces ? ` in ${guarded.namespaces}` : '';
  throw new Trouble(`no running workload${where}${reach.selector && ` matches ${reach.selector}`}`, {
    remedy: 'Correct the parameters namespaces and selector. The selector is matched against the labels of pods.',
  });
}

/**
 * Waits until a list shows every workload with the ready pods that it owes, and says whether one did. It looks by the
 * clock, not at each change.
 */
export async function awaitReady(run: Run, occasion: string, within: number): Promise<boolean> {
  const { due, over } = readyCheck(occasion);
  const since = await run.remember(due, () => undefined);
  const roster = run.recall(ROSTER).value;
  const tallies = (): Tally[] => talliesOf(objectsNow(run));
  const isWhole = (now: Tally[]): boolean => now.every((each) => each.ready.length >= owedBy(each, roster));
  // An operator that has fewer pods may yet make more, or may have scaled down.
  const isSettled = (now: Tally[]): boolean => isWhole(now) && shrunkenOf(now, roster).length === 0;
  const isProved = async (): Promise<boolean> => {
    if (!isSettled(tallies()) && run.clock.now() < since.at + within) return false;
    await run.sync();
    return isSettled(tallies());
  };
  const wait = async (): Promise<boolean> =>
    (await run.poll(isProved, { since, within, every: SECOND })) || isWhole(tallies());
  return (await run.remember(over, wait)).value;
}
