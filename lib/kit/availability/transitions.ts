import { isDeparture } from '../../engine/judging/pods.ts';
import type { Pod } from '../../kubernetes/objects/kinds.ts';
import { isHealthy, readySince } from '../../kubernetes/objects/pod-state.ts';
import { isPod } from '../../kubernetes/objects/workload-state.ts';
import type { Change, Entry, Gap, Moment } from '../../timeline/entries.ts';

// Ready pods are counted from the pods themselves, since a controller's or a budget's own count lags and skips short dips.

/**
 * How to resolve what a recording leaves open: the order of changes inside a gap, a time within its bounds, a
 * deletion that may have been deliberate. A guarantee is violated if it is at best, and holds if it does at worst.
 */
export type Assumption = 'best' | 'worst';

/** A change that affects how many pods are ready. */
export interface Transition extends Moment {
  /**
   * It became Ready; stopped being Ready, or began to terminate; was relabelled while Ready; began to terminate after it
   * was lost; or changed inside a gap, and was not Ready on either side.
   */
  type: 'gained' | 'lost' | 'relabelled' | 'removed' | 'unsettled';
  pod: Pod;
  change: Change<Pod>;
  /** It was found by the list after a gap. */
  isUnseen: boolean;
}

export const isPodChange = (entry: Entry): entry is Change<Pod> => entry.type === 'change' && isPod(entry.object);

export const isUp = ({ change, object }: Change<Pod>): boolean => change !== 'deleted' && isHealthy(object);

export const hasOtherLabels = ({ metadata: a }: Pod, { metadata: b }: Pod): boolean =>
  a.labels !== b.labels && JSON.stringify(a.labels) !== JSON.stringify(b.labels);

/** The entries, with transitions in the place of the pods' changes. */
export function* withTransitions(entries: Iterable<Entry>, assume: Assumption): Generator<Transition | Entry> {
  const up = new Map<string, Pod>();
  /** The UIDs of the pods that were lost, and are still there. */
  const down = new Set<string>();

  function transitionsOf(change: Change<Pod>, isUnseen: boolean): Transition[] {
    const { object: pod, notBefore, at } = change;
    const as = (type: Transition['type']): Transition => ({ type, pod, change, isUnseen, notBefore, at });
    const { uid } = pod.metadata;
    const [was, wasDown, isLeaving] = [up.get(uid), down.delete(uid), isDeparture(change)];
    if (!isUp(change)) {
      up.delete(uid);
      if ((was || wasDown) && !isLeaving) down.add(uid);
      if (was) return [as('lost')];
      return wasDown && isLeaving ? [as('removed')] : isUnseen ? [as('unsettled')] : [];
    }
    up.set(uid, pod);
    if (!was) return [as('gained')];
    // Only the condition's own time shows that a pod went and came back inside a gap.
    if (isUnseen && readySince(was) !== readySince(pod)) return [as('lost'), as('gained')];
    return hasOtherLabels(was, pod) ? [as('relabelled')] : [];
  }

  /** At best every gain came first, and then pods went and came back one at a time. */
  function bestAcross(byPod: Transition[][]): Transition[] {
    const rank = ([first, second]: Transition[]): number => (first?.type === 'gained' ? 0 : second ? 1 : 2);
    return byPod.sort((a, b) => rank(a) - rank(b)).flat();
  }

  /** At worst every pod that may have become Ready did, and then all were lost before any came back. */
  function worstAcross(byPod: Transition[][]): Transition[] {
    const all = byPod.flat();
    const maybe = byPod.flatMap(([first]) => {
      const hasRun = first?.type === 'unsettled' && first.pod.status?.phase === 'Running' && !isDeparture(first.change);
      return first && (first.type === 'gained' || hasRun) ? first : [];
    });
    return [
      ...maybe.map((each): Transition => ({ ...each, type: 'gained' })),
      ...all.filter(({ type }) => type === 'lost'),
      ...maybe.map((each): Transition => ({ ...each, type: 'lost' })),
      ...all.filter(({ type }) => type !== 'lost'),
    ];
  }

  const acrossGap = (changes: Change<Pod>[]): Transition[] =>
    (assume === 'best' ? bestAcross : worstAcross)(changes.map((change) => transitionsOf(change, true)));

  let gap: Gap | undefined;
  const found: Change<Pod>[] = [];
  for (const entry of entries) {
    const change = isPodChange(entry) ? entry : undefined;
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
