import * as z from 'zod';
import { durationSchema } from '../values.ts';

export const DAYS = ['sun', 'mon', 'tue', 'wed', 'thu', 'fri', 'sat'] as const;

const timeOfDay = z.string().regex(/^([01]?\d|2[0-3]):[0-5]\d$/, 'must be a time of day, such as 02:30');

const windowSchema = z
  .strictObject({
    from: timeOfDay.describe('When the window opens.'),
    to: timeOfDay.describe('When it closes: the next day, if that is not after `from`.'),
    days: z
      .array(z.enum(DAYS))
      .min(1, 'must name at least one day')
      .optional()
      .describe('The days on which it opens. By default, all.'),
  })
  .describe('A disruption starts only in this window, in the configured time zone (by default UTC).');
export type Window = z.infer<typeof windowSchema>;

/** A cluster's keys that say when it may be disrupted. */
export const clusterGuardsShape = {
  identity: z
    .guid('must be the UID of the kube-system namespace')
    .optional()
    .describe('The UID of its kube-system namespace. Any other cluster is refused.'),
  window: windowSchema.optional(),
  healthTimeout: durationSchema
    .default('3m')
    .describe('How long a disruption waits for the cluster to be healthy before it is skipped.'),
};

export const fleetGuardsShape = {
  maxNodeRemovalsPerNight: z
    .int()
    .min(0)
    .max(1000)
    .default(5)
    .describe('For all clusters together, from noon to noon in the configured time zone.'),
};
