import type { Mark, Marked } from '../../timeline/entries.ts';
import type { Timeline } from '../../timeline/timeline.ts';
import { type Invariant, type Judgement, NOT_REACHED } from './invariant.ts';

/** A judge that is given both marks, and is unknown if the run did not get as far as them. */
export function whenMarked<A, B>(
  marks: [Mark<A>, Mark<B>],
  judge: (timeline: Timeline, first: Marked<A>, second: Marked<B>) => Judgement,
): Invariant['judge'] {
  return ({ timeline }) => {
    const [first, second] = [timeline.marked(marks[0]), timeline.marked(marks[1])];
    return first && second ? judge(timeline, first, second) : NOT_REACHED;
  };
}
