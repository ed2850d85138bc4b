import { formatDuration, SECOND } from '../../base/duration.ts';
import type { Moment } from '../../timeline/entries.ts';
import type { Assumption, Transition } from './transitions.ts';

/** A time with fewer ready pods than were needed. */
export interface Dip {
  start: Count['when'];
  end?: Moment | undefined;
  needed: number;
  lowest: number;
  /** The loss that began it, and those that deepened it. */
  losses: [Transition, ...Transition[]];
}

export const openDip = (dips: readonly Dip[]): Dip | undefined => (dips.at(-1)?.end ? undefined : dips.at(-1));

export interface Count {
  ready: number;
  needed: number;
  when: Moment & { isUnseen?: boolean };
  /** Only an unexcused loss starts a dip, so a minimum that rises with a scale-up starts none. */
  loss?: Transition | undefined;
}

/** Begins, deepens or ends a dip by the count after one change. */
export function trackDips(dips: Dip[], { ready, needed, when, loss }: Count, assume: Assumption): void {
  const open = openDip(dips);
  const beganInThisGap = open?.start.isUnseen && open.start.notBefore === when.notBefore;
  if (ready >= needed) {
    if (open) open.end = when;
  } else if (open && assume === 'best' && when.isUnseen && !beganInThisGap) {
    // It may have ended inside the gap, and begun again.
    open.end = when;
    dips.push({ start: when, needed, lowest: ready, losses: [loss ?? open.losses[0]] });
  } else if (open) {
    open.lowest = Math.min(open.lowest, ready);
    if (loss) open.losses.push(loss);
  } else if (loss) dips.push({ start: when, needed, lowest: ready, losses: [loss] });
}

/** A dip that has not ended has lasted until `lastSeen` at best, and lasts for ever at worst. */
export function lengthOf({ start, end }: Dip, assume: Assumption, lastSeen: number): number {
  if (assume === 'worst') return (end?.at ?? Number.POSITIVE_INFINITY) - start.notBefore;
  return Math.max(0, (end?.notBefore ?? lastSeen) - start.at);
}

/** Measured between the arrivals of its first and last watch events, which is right unless they were delayed. */
export const likelyLengthOf = ({ start, end }: Dip, lastSeen: number): number =>
  Math.max(0, (end?.at ?? lastSeen) - start.at);

/** Whether the time is known closely, as it is while the API server answers a probe each second. */
export const isTimed = ({ notBefore, at }: Moment): boolean => at - notBefore <= 2.5 * SECOND;

/** As in "for 25 s". */
export function describeLength(dip: Dip, lastSeen: number): string {
  const { start, end } = dip;
  const [least, most] = [lengthOf(dip, 'best', lastSeen), lengthOf(dip, 'worst', lastSeen)];
  if (!end) return `for ${formatDuration(least)}, until the recording ended`;
  if (isTimed(start) && isTimed(end)) return `for ${formatDuration(likelyLengthOf(dip, lastSeen))}`;
  return least > 0
    ? `for between ${formatDuration(least)} and ${formatDuration(most)}`
    : `for up to ${formatDuration(most)}`;
}
