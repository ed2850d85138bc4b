import * as z from 'zod';
import type { Clock } from '../../base/clock.ts';
import { MINUTE } from '../../base/duration.ts';
import { readDocument } from '../../store/documents.ts';
import type { Store } from '../../store/store.ts';
import { findCheckpoint } from '../trial/checkpoint.ts';
import type { TrialId } from '../trial/trial.ts';
import { resultKey } from '../trial/trial.ts';

/** A trial saves its checkpoint every minute while it runs its steps, but not during clean-up. */
export const SILENT_MS = { steps: 10 * MINUTE, cleanUp: 20 * MINUTE };

export interface Ending {
  reason: string;
  /** Whether nothing more will happen in the cluster: it has cleaned up, or is dead. */
  isFinal: boolean;
}

const resultSchema = z.object({ verdict: z.string(), reason: z.string() });

/** The cheap half of `endingOf`: a checkpoint holds every watched object, and a result is small or missing. */
export async function storedEnding(store: Store, id: TrialId): Promise<Ending | undefined> {
  const result = await readDocument(store, resultKey(id), resultSchema);
  return result && { reason: result.reason || `it has ${result.verdict}`, isFinal: true };
}

/** Undefined while the trial is running its steps, or may be about to start. It was due to start at `dueAt`. */
export async function endingOf(
  { store, clock }: { store: Store; clock: Clock },
  id: TrialId,
  dueAt: number,
): Promise<Ending | undefined> {
  const stored = await storedEnding(store, id);
  if (stored) return stored;
  const { savedAt = dueAt, stop, closed } = (await findCheckpoint(store, id)) ?? {};
  const silence = clock.now() - savedAt;
  const isFinal = silence > SILENT_MS.cleanUp;
  if (stop || closed) return { reason: stop?.reason ?? 'its steps have ended', isFinal };
  return silence > SILENT_MS.steps ? { reason: 'it has gone silent', isFinal } : undefined;
}
