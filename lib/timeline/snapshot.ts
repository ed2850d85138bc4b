import * as z from 'zod';
import { fingerprintSchema } from '../cluster/fingerprint-format.ts';
import type { Node } from '../objects/kinds.ts';
import { kubeObjectSchema } from './entries.ts';

export const snapshotSchema = z.object({
  takenAt: z.number(),
  fingerprint: fingerprintSchema.optional(),
  /** By watch, the objects in scope. */
  objects: z.record(z.string(), z.array(kubeObjectSchema)),
  /** Someone deleted the run's namespace while the run needed it. */
  namespaceLost: z.boolean().optional(),
  /** The nodes that have held our pods: null for one that is gone, absent for one that could not be read. */
  nodes: z.record(z.string(), (kubeObjectSchema as z.ZodType<Node>).nullable()),
});

export type Snapshot = z.infer<typeof snapshotSchema>;
