import { gunzipSync, gzipSync } from 'node:zlib';
import * as z from 'zod';
import type { KubeObject } from '../kubernetes/objects/kinds.ts';
import { sharer } from '../kubernetes/objects/sharing.ts';
import { kubeObjectSchema } from './entries.ts';

/** Pages of objects, each a JSON array in gzip and base64. Thousands of objects are never one text in memory. */
export const packedSchema = z.array(z.string());
export type Packed = z.infer<typeof packedSchema>;

/** Up to this many objects are stored plainly. */
export const MOST_PLAIN = 500;
const PAGE_SIZE = 50;

export function pack(objects: readonly KubeObject[]): Packed {
  return Array.from({ length: Math.ceil(objects.length / PAGE_SIZE) }, (_, page) => {
    const text = JSON.stringify(objects.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE));
    return gzipSync(text, { level: 1 }).toString('base64');
  });
}

const pageSchema = z.array(kubeObjectSchema);

export function unpack(packed: Packed): KubeObject[] {
  const shared = sharer();
  return packed.flatMap((page) =>
    pageSchema.parse(JSON.parse(gunzipSync(Buffer.from(page, 'base64')).toString())).map(shared),
  );
}
