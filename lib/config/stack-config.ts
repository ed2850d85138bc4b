import { text } from './values.ts';

/** The top-level keys that only a deployment reads. */
export const stackShape = {
  schedule: text.optional(),
  timezone: text.optional(),
};
