import * as z from 'zod';
import { onFirstUse } from '../base/on-first-use.ts';
import { fingerprintSchema } from '../kubernetes/client/fingerprint-format.ts';
import type { KubeObject, Node } from '../kubernetes/objects/kinds.ts';
import { kubeObjectSchema } from './entries.ts';
import { MOST_PLAIN, pack, packedSchema, unpack } from './packing.ts';

const plainSchema = z.object({
  takenAt: z.number(),
  fingerprint: fingerprintSchema.optional(),
  /** By watch, the objects in scope. */
  objects: z.record(z.string(), z.array(kubeObjectSchema)),
  /** Someone deleted the run's namespace while the run needed it. */
  namespaceLost: z.boolean().optional(),
  /** The nodes that have held our pods: null for one that is gone, absent for one that could not be read. */
  nodes: z.record(z.string(), (kubeObjectSchema as z.ZodType<Node>).nullable()),
});

export type Snapshot = z.infer<typeof plainSchema>;

/** A large watch is unpacked only when its objects are asked for, which few judges do. */
export const snapshotSchema = plainSchema
  .extend({ packed: z.record(z.string(), packedSchema).default({}) })
  .transform(({ packed, ...snapshot }): Snapshot => {
    for (const [id, pages] of Object.entries(packed)) {
      Object.defineProperty(snapshot.objects, id, { enumerable: true, get: onFirstUse(() => unpack(pages)) });
    }
    return snapshot;
  });

/** As it is stored. */
export function packSnapshot(snapshot: Snapshot): z.input<typeof snapshotSchema> {
  const watches = Object.entries(snapshot.objects);
  const isLarge = ([, objects]: [string, KubeObject[]]): boolean => objects.length > MOST_PLAIN;
  if (!watches.some(isLarge)) return snapshot;
  return {
    ...snapshot,
    objects: Object.fromEntries(watches.filter((watch) => !isLarge(watch))),
    packed: Object.fromEntries(watches.filter(isLarge).map(([id, objects]) => [id, pack(objects)])),
  };
}
