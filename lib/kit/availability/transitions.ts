import type { Pod } from '../../objects/kinds.ts';
import { isHealthy, readySince } from '../../objects/pod-state.ts';
import { isPod } from '../../objects/workload-state.ts';
import type { Change, Entry, Gap, Moment } from '../../timeline/entries.ts';

// Ready pods are counted from the pods themselves, since a controller's or a budget's own count lags and skips short dips.

/**
 * What is made of all that a recording leaves open: the order of changes inside a gap, a time within its bounds, a
 * deletion that may have been deliberate. A guarantee is violated if it is at best, and holds if it does at worst.
 */
export type Assumption = 'best' | 'worst';

/** A pod became Ready, stopped being Ready or began to terminate, or was relabelled while Ready. */
export interface Transition extends Moment {
  type: 'gained' | 'lost' | 'relabelled';
  pod: Pod;
  change: Change<Pod>;
  /** It was found by the list after a gap. */
  isUnseen: boolean;
}

export const isUp = ({ change, object }: Change<Pod>): boolean => change !== 'deleted' && isHealthy(object);

const hasOtherLabels = ({ metadata: a }: Pod, { metadata: b }: Pod): boolean =>
  a.labels !== b.labels && JSON.stringify(a.labels) !== JSON.stringify(b.labels);

/** The entries, with transitions in the place of the pods' changes. */
export function* withTransitions(entries: Iterable<Entry>, assume: Assumption): Generator<Transition | Entry> {
  const up = new Map<string, Pod>();

  function transitionsOf(change: Change<Pod>, isUnseen: boolean): Transition[] {
    const { object: pod, notBefore, at } = change;
    const as = (type: Transition['type']): Transition => ({ type, pod, change, isUnseen, notBefore, at });
    const was = up.get(pod.metadata.uid);
    if (!isUp(change)) return up.delete(pod.metadata.uid) ? [as('lost')] : [];
    up.set(pod.metadata.uid, pod);
    if (!was) return [as('gained')];
    // Only the condition's own time shows that a pod went and came back inside a gap.
    if (isUnseen && readySince(was) !== readySince(pod)) return [as('lost'), as('gained')];
    return hasOtherLabels(was, pod) ? [as('relabelled')] : [];
  }

  /** At worst every loss came first. At best every gain did, and then pods went and came back one at a time. */
  function acrossGap(changes: Change<Pod>[]): Transition[] {
    const byPod = changes.map((change) => transitionsOf(change, true));
    if (assume === 'worst') return byPod.flat().sort((a, b) => Number(b.type === 'lost') - Number(a.type === 'lost'));
    const rank = ([first, second]: Transition[]): number => (first?.type !== 'lost' ? 0 : second ? 1 : 2);
    return byPod.sort((a, b) => rank(a) - rank(b)).flat();
  }

  let gap: Gap | undefined;
  const found: Change<Pod>[] = [];
  for (const entry of entries) {
    const change = entry.type === 'change' && isPod(entry.object) ? (entry as Change<Pod>) : undefined;
    const isFromList = change?.change === 'listed' || change?.change === 'deleted';
    if (isFromList && change.watch === gap?.watch && change.notBefore === gap.notBefore) {
      found.push(change);
      continue;
    }
    if (gap) yield* acrossGap(found.splice(0));
    gap = entry.type === 'gap' ? entry : undefined;
    if (change) yield* transitionsOf(change, false);
    else yield entry;
  }
  yield* acrossGap(found);
}
