import { SECOND } from '../../base/duration.ts';
import type { Entry } from '../../timeline/entries.ts';
import type { Pace, Tick } from './prober.ts';
import { type Burst, COVERAGE, FAILED_REQUESTS, FIRST_ERRORS, type ProbedSpan } from './record.ts';

/* Turns a prober's ticks into spans and counts. Single requests are never stored. */

/** A new pod's network, and the rules for it, can take a moment. Until a target has answered, failures count only after this. */
export const WARM_UP_MS = 10 * SECOND;
const LONGEST_SPAN_MS = 30 * SECOND;

export interface TallyOptions extends Pace {
  prober: string;
  /** The names of the targets that this prober asks, and the index of the first among all. */
  names: readonly string[];
  first: number;
}

/** All that is known of one life of a prober and not yet recorded. Times are by its clock. */
export interface ProberTally {
  life: string;
  /** Of the last tick that was counted. */
  number: number;
  at: number;
  startedAt: number;
  /** Our clock less its own: the least that was seen, since a tick can only arrive late. */
  offset: number;
  /** By target, from when failures count. Null while it is warming up. */
  countsFrom: (number | null)[];
  /** Requests that time out by then may have been held up by the prober's own pause. */
  pausedUntil: number;
  span: { from: number; successes: number[] } | null;
  bursts: (Omit<Burst, 'prober'> & { target: number })[];
  firstErrors: Record<number, string>;
}

export function newTally({ life, at }: Tick, { names }: TallyOptions): ProberTally {
  const startedAt = at - SECOND;
  return {
    life,
    number: 0,
    at: startedAt,
    startedAt,
    offset: Number.MAX_SAFE_INTEGER,
    countsFrom: names.map(() => null),
    pausedUntil: 0,
    span: null,
    bursts: [],
    firstErrors: {},
  };
}

/** Empties the tally into entries. The next span begins where this one ends. */
export function flush(tally: ProberTally, { prober, names, first, timeoutMs }: TallyOptions, now: number): Entry[] {
  const { span, bursts, firstErrors, offset, countsFrom } = tally;
  const reading = ({ probe }: { probe: string }, subject: string, value: unknown, at = now): Entry => ({
    type: 'reading',
    probe,
    subject,
    value,
    notBefore: at,
    at,
  });
  const entries = [
    ...bursts.map(({ target, from, to, count, error }) =>
      reading(
        FAILED_REQUESTS,
        names[target] ?? '',
        { prober, from: from + offset, to: to + offset, count, error } satisfies Burst,
        from + offset,
      ),
    ),
    ...Object.entries(firstErrors).map(([target, error]) =>
      reading(FIRST_ERRORS, names[Number(target)] ?? '', { first: error }),
    ),
  ];
  // What was sent later may still be waiting for its answer.
  const to = tally.at - timeoutMs;
  if (span && to > span.from) {
    const late = Object.fromEntries(
      countsFrom.flatMap((from, target) =>
        from !== null && from <= span.from ? [] : [[target, (from ?? to) + offset]],
      ),
    );
    entries.push(
      reading(COVERAGE, prober, {
        from: span.from + offset,
        to: to + offset,
        first,
        successes: span.successes,
        late,
      } satisfies ProbedSpan),
    );
    tally.span = { from: to, successes: names.map(() => 0) };
  }
  Object.assign(tally, { bursts: [], firstErrors: {} });
  return entries;
}

function countFailure(tally: ProberTally, failure: Tick['failures'][number], { beatMs, timeoutMs }: Pace): void {
  const { target, sentAt, isTimeout } = failure;
  const error = isTimeout ? `no answer in ${timeoutMs / SECOND} s` : failure.error || 'no answer';
  if (isTimeout && sentAt <= tally.pausedUntil) return;
  if (sentAt < (tally.countsFrom[target] ?? Number.POSITIVE_INFINITY)) {
    tally.firstErrors[target] = error;
    return;
  }
  // A timeout is reported after quicker failures that were sent later.
  const near = Math.max(SECOND, beatMs);
  const burst = tally.bursts.findLast(
    (each) => each.target === target && sentAt <= each.to + near && sentAt >= each.from - near,
  );
  if (!burst) tally.bursts.push({ target, from: sentAt, to: sentAt + beatMs, count: 1, error });
  else
    Object.assign(burst, {
      from: Math.min(burst.from, sentAt),
      to: Math.max(burst.to, sentAt + beatMs),
      count: burst.count + 1,
    });
}

/** Counts the ticks that are new, which were read at `now`. Returns what is ready to be recorded. */
export function countTicks(tally: ProberTally, ticks: readonly Tick[], options: TallyOptions, now: number): Entry[] {
  const { beatMs, timeoutMs, names } = options;
  const entries: Entry[] = [];
  const fresh = ticks.filter(({ life, number }) => life === tally.life && number > tally.number);
  tally.offset = Math.min(tally.offset, now - (fresh.at(-1)?.at ?? Number.NEGATIVE_INFINITY));
  for (const tick of fresh) {
    // Later than this, it may have missed an outage that its beat would catch, or made an answer look late.
    const isStarved = tick.lateness > Math.max(400, Math.min(2 * beatMs, timeoutMs / 3));
    if (isStarved || tick.number !== tally.number + 1) {
      entries.push(...flush(tally, options, now));
      Object.assign(tally, { span: null, pausedUntil: tick.at });
    }
    tally.span ??= { from: Math.max(tally.at, tally.pausedUntil), successes: names.map(() => 0) };
    const lastFailure = (target: number): number =>
      Math.max(tally.at, ...tick.failures.flatMap((each) => (each.target === target ? each.sentAt + 1 : [])));
    for (const [target, successes] of tick.successes.entries()) {
      tally.span.successes[target] = (tally.span.successes[target] ?? 0) + successes;
      if (successes > 0 || tick.at - tally.startedAt >= WARM_UP_MS) tally.countsFrom[target] ??= lastFailure(target);
    }
    for (const failure of tick.failures) countFailure(tally, failure, options);
    Object.assign(tally, { number: tick.number, at: tick.at });
    if (tick.at - tally.span.from >= LONGEST_SPAN_MS) entries.push(...flush(tally, options, now));
  }
  return entries;
}
