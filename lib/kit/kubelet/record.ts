import { EVENTS } from '../../kubernetes/objects/kinds.ts';
import type { Target } from '../../kubernetes/objects/target.ts';
import { markOf, watchOf } from '../../timeline/entries.ts';

export const RESTARTED_NODE = markOf<Target>('restarted-node');

/** The `Starting` events of that node's kubelet. Each process sends one, under a name of its own. */
export const KUBELET_STARTS = watchOf('kubelet-starts', EVENTS);
/** The UIDs of those from before the restart. */
export const EARLIER_STARTS = markOf<string[]>('earlier-starts');

export const KUBELET_RESTART = markOf('restart-kubelet');
/** Set when the hook or the signal gave no answer, so the restart may not have happened. */
export const RESTART_DOUBT = markOf<string>('restart-doubt');
/** Whether a new kubelet was seen to start in time. */
export const KUBELET_BACK = markOf<boolean>('kubelet-back');
