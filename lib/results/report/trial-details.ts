import * as z from 'zod';
import { messageOf } from '../../base/errors.ts';
import type { ScenarioResult } from '../../engine/judging/result.ts';
import { findCheckpoint, readEntries } from '../../engine/trial/checkpoint.ts';
import { readSnapshot } from '../../engine/trial/snapshots.ts';
import { trialKey } from '../../engine/trial/trial.ts';
import { readDocument } from '../../store/documents.ts';
import type { Store } from '../../store/store.ts';
import type { Picture } from './picture/format.ts';
import { pictureOf } from './picture/picture.ts';
import { snapshotDifference } from './snapshot-difference.ts';

const text = z.string();
const evidenceSchema = z.object({
  events: z.array(z.object({ at: text, type: text, reason: text, object: text, message: text, count: z.number() })),
  pods: z.array(z.object({ name: text, node: text.optional(), state: text })),
  logs: z.array(z.object({ pod: text, tail: text })),
  missing: z.array(text),
});

/** What a page shows of a trial beyond its result. It is much smaller than the recording, which is not kept. */
export interface Details {
  picture?: Picture | undefined;
  difference?: ReturnType<typeof snapshotDifference> | undefined;
  evidence?: z.infer<typeof evidenceSchema> | undefined;
  /** Why a part could not be read. */
  unread: string[];
}

/** Of a flaky pass, the attempt that missed its deadline is the one worth looking at. */
export function attemptShown(result: ScenarioResult): ScenarioResult {
  return (result.flaky && result.attempts?.[0]) || result;
}

/** Never throws: a part that is damaged or missing costs only that part. */
export async function readDetails(store: Store, result: ScenarioResult): Promise<Details> {
  const id = attemptShown(result);
  const unread: string[] = [];
  const part = <T>(what: string, read: () => Promise<T>): Promise<T | undefined> =>
    read().catch((error: unknown) => void unread.push(`The ${what} could not be read: ${messageOf(error)}`));
  const [picture, difference, evidence] = await Promise.all([
    part('timeline', async () => {
      const checkpoint = await findCheckpoint(store, id);
      return checkpoint && pictureOf(await readEntries(store, id, checkpoint), id.invariants);
    }),
    part('snapshots', async () => {
      const [before, after] = await Promise.all([readSnapshot(store, id, 'before'), readSnapshot(store, id, 'after')]);
      return before && after && snapshotDifference(before, after);
    }),
    part('events and logs', () => readDocument(store, `${trialKey(id)}/evidence.json`, evidenceSchema)),
  ]);
  return { picture, difference, evidence, unread: unread.sort() };
}
