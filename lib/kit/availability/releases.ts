import { groupBy } from '../../base/group-by.ts';
import type { Pod } from '../../kubernetes/objects/kinds.ts';
import { controllerOf } from '../../kubernetes/objects/ownership.ts';
import type { Change, Entry } from '../../timeline/entries.ts';
import { hasOtherLabels, isPodChange } from './transitions.ts';

type ServicesOf = (pod: Pod) => object[];

const RELEASED = 'ReleasedByItsController';

export const wasReleased = ({ status }: Pod): boolean => status?.reason === RELEASED;

/** Replacements for one pod's changes, from the relabelling that made its controller release it. */
function releaseOf(changes: Change<Pod>[], servicesOf: ServicesOf): [Entry, Entry[]][] {
  const orphanedAt = changes.findIndex(({ object }) => !controllerOf(object));
  if (orphanedAt < 1) return [];
  const pods = changes.map(({ object }) => object);
  const from = pods.findLastIndex((pod, at) => at > 0 && at <= orphanedAt && hasOtherLabels(pods[at - 1] as Pod, pod));
  const [was, is] = [pods[from - 1], pods[from]];
  if (!was || !is) return [];
  const [had, has] = [servicesOf(was), servicesOf(is)];
  if (had.length > 0 && had.every((service) => has.includes(service))) return [];
  return changes.slice(from).map((change, index) => {
    const { metadata } = change.object;
    const ownerReferences = index < orphanedAt - from ? [] : metadata.ownerReferences;
    const barePod = { ...change.object, metadata: { ...metadata, uid: `${metadata.uid} released`, ownerReferences } };
    const released = { ...was, status: { ...was.status, reason: RELEASED } };
    const gone = { ...change, change: 'deleted' as const, object: released };
    return [change, [{ ...change, object: barePod }, ...(index === 0 ? [gone] : [])]];
  });
}

const changesByPod = (entries: readonly Entry[]): Map<string, [Change<Pod>, ...Change<Pod>[]]> =>
  groupBy(entries.filter(isPodChange), ({ object }) => object.metadata.uid);

/**
 * The entries, and each pod's changes by UID. A pod that is relabelled out of its controller's selector leaves its
 * workload and goes on as a bare pod, unless the same Services still select it.
 */
export function withReleases(recorded: readonly Entry[], servicesOf: ServicesOf) {
  const byPod = changesByPod(recorded);
  const rewritten = new Map([...byPod.values()].flatMap((changes) => releaseOf(changes, servicesOf)));
  if (rewritten.size === 0) return { entries: recorded, byPod };
  const entries = recorded.flatMap((entry) => rewritten.get(entry) ?? entry);
  return { entries, byPod: changesByPod(entries) };
}
