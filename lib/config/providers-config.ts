import * as z from 'zod';
import { HOOKS } from '../providers/provider.ts';
import { text } from './values.ts';

/** A cluster's keys that say how its machines are removed and its upgrades run. */
export const providersShape = {
  hooks: z.partialRecord(z.enum(HOOKS), text).default({}),
};
