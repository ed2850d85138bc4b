import * as z from 'zod';

export const DAYS = ['monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday', 'sunday'] as const;
type Day = (typeof DAYS)[number];

const day = z.enum(DAYS);

/** By scenario, the days on which the schedule runs it. One day needs no list, and capitals do not matter. */
export const cadenceSchema = z.record(
  z.string(),
  z.preprocess(
    (days) => [days].flat().map((each) => (typeof each === 'string' ? each.toLowerCase() : each)),
    z.array(day).min(1, 'must name at least one day'),
  ),
);
export type Cadence = z.infer<typeof cadenceSchema>;

export function dayAt(time: number, timeZone = 'UTC'): Day {
  return day.parse(new Intl.DateTimeFormat('en', { weekday: 'long', timeZone }).format(time).toLowerCase());
}
