import { describeSubject, type Subject } from '../../kubernetes/objects/subject.ts';
import type { Target } from '../../kubernetes/objects/target.ts';
import { markOf, probeOf } from '../../timeline/entries.ts';

/** The chosen machine. Judges need only this much of it. */
export const MACHINE = markOf<{ node: Target; provider: string }>('machine');
/** From asking for the removal to the provider's answer. */
export const REMOVAL = markOf('remove-machine');
/** Its value says whether anything is meant to replace the machine. */
export const RESTORING = markOf<{ isReplaced: boolean }>('restoring');
/** The invocation that was to run the restore hook died, before or after it did. */
export const RESTORE_UNANSWERED = markOf('restore-unanswered');
/** The node that `drainNode` drains. A scenario may choose it beforehand. */
export const TARGET_NODE = markOf<{ node: Target }>('drain-site');
/** False when the drain was given up early. */
export const DRAINED = markOf<boolean>('drained');
export const CORDONED = markOf('cordon');
export const NODES_AWAITED = markOf('nodes-awaited');

/** How a workload was before the disruption. No more than that is asked of it afterwards. */
export interface Displaced extends Subject {
  healthy: number;
  /** The drain took pods of it, and its scale is not read. */
  mustReturn?: true | undefined;
  notJudged?: string | undefined;
}

/** Other people's workloads before `drainNode` cordons its node. */
export const BEFORE_DRAIN = markOf<Displaced[]>('others-before-drain');
/** What must be seen again after a removal. */
export const BEFORE_REMOVAL = markOf<{ workloads: Displaced[]; readyInGroup: number; nodes: number }>('before-drain');

export interface Shortfall extends Subject {
  /** As in "had 2 of 3 pods ready". */
  lack: string;
  cause: string;
  remedy: string;
}

export type Recovering = 'nodes' | 'workloads';
/** For each of those, what is still lacking. Nodes are told in words, as workloads were in format 1. */
export const SHORTFALLS = probeOf<(string | Shortfall)[]>('lacking');

export const describeShortfall = (lack: string | Shortfall): string =>
  typeof lack === 'string' ? lack : `${describeSubject(lack)} ${lack.lack} (${lack.cause})`;
