import { probeOf } from '../../timeline/entries.ts';

/** A time in which one prober kept its beat. Times are by our clock. */
export interface ProbedSpan {
  from: number;
  to: number;
  /** The index, among all targets, of the first that this prober asks. */
  first: number;
  successes: number[];
  /** By its place in `successes`, a target that had not answered yet at `from`, and from when its failures count. */
  late: Record<number, number>;
}
/** Its subject is the prober. */
export const COVERAGE = probeOf<ProbedSpan>('requests');

/** Failed requests of one prober, none more than a second after the last. Its subject is the target's name. */
export interface Burst {
  prober: string;
  /** When the first was sent, and when the next after the last was due. */
  from: number;
  to: number;
  count: number;
  error: string;
}
export const FAILED_REQUESTS = probeOf<Burst>('failed-requests');

/** By target, why it has not yet answered a prober that has just started. */
export const FIRST_ERRORS = probeOf<{ first: string }>('first-errors');

/** Each invocation's first read of the URLs' prober, which on AWS stood still just before. */
export const RESUMED = probeOf<null>('requests-resumed');
