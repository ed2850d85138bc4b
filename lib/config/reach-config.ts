import * as z from 'zod';
import { text } from './values.ts';

/** A cluster's keys that say how it is reached. */
export const reachShape = {
  eks: z.strictObject({ name: text, region: text, roleArn: text.optional(), externalId: text.optional() }).optional(),
  kubeconfig: z.strictObject({ path: text.optional(), secret: text.optional(), context: text.optional() }).optional(),
};
