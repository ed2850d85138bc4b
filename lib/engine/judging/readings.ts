import type { Reading } from '../../timeline/entries.ts';
import type { Sighting } from '../../timeline/timeline.ts';

/** What a probe records when it could not be read. */
export interface NoAnswer {
  error: string;
  remedy?: string | undefined;
}

/** When a polled probe first said yes. `says` gives undefined for a reading with no answer, which counts for neither. */
export function whenRead<T>(
  readings: readonly Reading<T>[],
  since: number,
  says: (value: T) => boolean | undefined,
): Sighting {
  let missedAt: number | undefined;
  for (const reading of readings.filter(({ notBefore }) => notBefore >= since)) {
    const answer = says(reading.value);
    if (answer) return { reached: { notBefore: missedAt ?? since, at: reading.at }, missedAt };
    if (answer === false) missedAt = reading.notBefore;
  }
  return { missedAt };
}
