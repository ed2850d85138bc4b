import * as z from 'zod';

/** By scenario, by parameter. */
export const paramsSchema = z.record(z.string(), z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])));
