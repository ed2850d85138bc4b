import type { Target } from '../objects/target.ts';
import { markOf, probeOf } from '../timeline/entries.ts';

/** The chosen machine. Judges need only this much of it. */
export const MACHINE = markOf<{ node: Target; provider: string }>('machine');
/** From asking for the removal to the provider's answer. */
export const REMOVAL = markOf('remove-machine');
/** Its value says whether anything is meant to replace the machine. */
export const RESTORING = markOf<{ isReplaced: boolean }>('restoring');
/** The invocation that was to run the restore hook died, before or after it did. */
export const RESTORE_UNANSWERED = markOf('restore-unanswered');
export const NODES_AWAITED = markOf('nodes-awaited');

export type Recovering = 'nodes' | 'workloads';
/** For each of those, what is still lacking. */
export const LACKING = probeOf<string[]>('lacking');
