import { plural } from '../../base/wording.ts';
import { held, type Invariant } from '../../engine/judging/invariant.ts';
import { lostReadiness } from '../../engine/judging/pods.ts';
import { interference, tooManyEvicted } from '../../kit/evictions/budget-invariants.ts';
import { type EvictionMarks, judgeEvictions } from '../../kit/evictions/invariants.ts';

export function minimumStaysAvailable(evictions: EvictionMarks, minimum: number): Invariant {
  return {
    id: 'minimum-available',
    guarantee: "healthy pods never fall below the budget's minimum",
    kind: 'safety',
    judge: judgeEvictions(evictions, (records, sent, recording) => {
      // Nothing replaces a bare pod, so those that stayed Ready throughout are the lowest count there was.
      const steady = records.filter(
        ({ pod, departed }) => !departed && !lostReadiness(recording.timeline, pod, sent.notBefore),
      );
      const lowest = `${steady.length} of ${plural(records.length, 'pod')} stayed healthy; the minimum is ${minimum}`;
      if (steady.length >= minimum) return held(lowest);
      const evicted = records.filter((record) => record.evicted);
      return interference(recording, records, sent.notBefore) ?? tooManyEvicted(`only ${lowest}. Evicted`, evicted);
    }),
  };
}
