import { messageOf } from '../../base/errors.ts';
import { CLUSTER_RECOVERED } from '../../engine/clean-up/clean-up.ts';
import type { StepContext } from '../../engine/trial/step-context.ts';
import { HandOff } from '../../engine/trial/waiting.ts';
import type { Terms } from '../confined-run.ts';
import type { Workings } from '../definition.ts';
import { undoDrainNode } from '../drain.ts';

export const DRAIN_UNDO = 'Leave the node open and the workloads whole';
const OWN_UNDO_FAILED = "the scenario's own undo failed";

async function failureOf(own: Workings, run: StepContext, terms: Terms): Promise<Error | undefined> {
  try {
    await own.act(run, terms);
    return undefined;
  } catch (thrown) {
    if (thrown instanceof HandOff) throw thrown;
    // Of the same class, since that decides whether the step is tried again.
    const error = thrown instanceof Error ? thrown : new Error(String(thrown));
    const message = messageOf(error);
    return Object.defineProperty(error, 'message', {
      value: message.startsWith(OWN_UNDO_FAILED) ? message : `${OWN_UNDO_FAILED}: ${message}`,
    });
  }
}

/** The user's own undo, and after a drain ours, which runs even when theirs fails. Only ours can block disruptions. */
export function undoStep(own: Workings | undefined): Workings {
  return {
    name: own?.name ?? DRAIN_UNDO,
    role: 'restore',
    async act(run, terms) {
      const failure = own && (await failureOf(own, run, terms));
      await undoDrainNode(run).catch((error: unknown) => {
        if (failure && !(error instanceof HandOff)) run.note(failure.message);
        throw error;
      });
      if (!failure) return;
      await run.remember(CLUSTER_RECOVERED, () => undefined);
      throw failure;
    },
  };
}
