import { groupBy } from '../../base/group-by.ts';
import type { Pod } from '../../kubernetes/objects/kinds.ts';
import { controllerOf } from '../../kubernetes/objects/ownership.ts';
import type { Change, Entry } from '../../timeline/entries.ts';
import { hasOtherLabels, isPodChange } from './transitions.ts';

const RELEASED = 'ReleasedByItsController';

export const wasReleased = ({ status }: Pod): boolean => status?.reason === RELEASED;

/** What takes the place of one pod's changes, from the relabelling on for which its controller let it go. */
function releaseOf(changes: Change<Pod>[], stillServes: (was: Pod, is: Pod) => boolean): [Entry, Entry[]][] {
  const released = changes.findIndex(({ object }) => !controllerOf(object));
  if (released < 1) return [];
  const pods = changes.map(({ object }) => object);
  const from = pods.findLastIndex((pod, at) => at > 0 && at <= released && hasOtherLabels(pods[at - 1] as Pod, pod));
  const [was, is] = [pods[from - 1], pods[from]];
  if (!was || !is || stillServes(was, is)) return [];
  return changes.slice(from).map((change, index) => {
    const { metadata } = change.object;
    const ownerReferences = index < released - from ? [] : metadata.ownerReferences;
    const stray = { ...change.object, metadata: { ...metadata, uid: `${metadata.uid} released`, ownerReferences } };
    const gone = {
      ...change,
      change: 'deleted' as const,
      object: { ...was, status: { ...was.status, reason: RELEASED } },
    };
    return [change, [{ ...change, object: stray }, ...(index === 0 ? [gone] : [])]];
  });
}

/** A pod that is relabelled out of its controller's selector leaves its workload, and goes on as a bare pod. */
export function withReleases(entries: readonly Entry[], stillServes: (was: Pod, is: Pod) => boolean): readonly Entry[] {
  const byPod = groupBy(entries.filter(isPodChange), ({ object }) => object.metadata.uid);
  const rewritten = new Map([...byPod.values()].flatMap((changes) => releaseOf(changes, stillServes)));
  return rewritten.size > 0 ? entries.flatMap((entry) => rewritten.get(entry) ?? entry) : entries;
}
