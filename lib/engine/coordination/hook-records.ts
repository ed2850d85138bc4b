import * as z from 'zod';
import { digest } from '../../base/digest.ts';
import type { Lease } from '../../kubernetes/objects/kinds.ts';
import { RUNNING_HOOK_PREFIX } from '../../kubernetes/objects/ownership.ts';
import { hookWorkSchema } from '../providers.ts';

/**
 * An annotation of the disruption lock, written before a hook starts. A hook can outlive its run and the Lease's duration,
 * so nobody else gets the lock while this is there.
 */
const hookRecordSchema = z.object({
  /** The namespace of the run that started it. */
  by: z.string(),
  runId: z.string(),
  /** By the API server's clock. */
  startedAt: z.iso.datetime(),
  work: hookWorkSchema,
});
export type HookRecord = z.infer<typeof hookRecordSchema>;

export const annotationOf = ({ runId, work }: HookRecord): string =>
  RUNNING_HOOK_PREFIX + digest([runId, work.hook, work.type]);

function parse(text: string): HookRecord[] {
  try {
    return [hookRecordSchema.parse(JSON.parse(text))];
  } catch {
    // Seatrial did not write it.
    return [];
  }
}

export function hookRecordsOn(lock: Lease | undefined): HookRecord[] {
  return Object.entries(lock?.metadata.annotations ?? {}).flatMap(([key, text]) =>
    parse(text).filter((record) => annotationOf(record) === key),
  );
}
