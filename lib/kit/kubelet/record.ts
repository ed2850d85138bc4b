import { EVENTS } from '../../kubernetes/objects/kinds.ts';
import type { Target } from '../../kubernetes/objects/target.ts';
import { markOf, watchOf } from '../../timeline/entries.ts';

export const RESTARTED_NODE = markOf<Target>('restarted-node');
export const READY_PODS = markOf<Target[]>('ready-pods');
/** The role of the one among those that has no probe. */
export const UNPROBED = 'plain';
export const UNREADY_PODS = markOf<Target[]>('unready-pods');

/** The `Starting` events of that node's kubelet. Each process sends one, under a name of its own. */
export const KUBELET_STARTS = watchOf('kubelet-starts', EVENTS);
/** The UIDs of those from before the restart. */
export const EARLIER_STARTS = markOf<string[]>('earlier-starts');

export const KUBELET_RESTART = markOf('restart-kubelet');
/** Why it is not known that the deed was done, if it is not. */
export const RESTART_DOUBT = markOf<string>('restart-doubt');
/** Whether a new kubelet was seen to start in time. */
export const KUBELET_BACK = markOf<boolean>('kubelet-back');

export const NEWCOMER = 'new';
export const NEWCOMER_CREATED = markOf('create-new-pod');
/** From here on, every pod must be as ready as it was. */
export const RESTART_HELD = markOf('restart-held');
