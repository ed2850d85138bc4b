import { isDeepStrictEqual } from 'node:util';
import { groupBy } from '../../base/group-by.ts';
import { clip } from '../../base/one-line.ts';
import type { KubeObject } from '../../kubernetes/objects/kinds.ts';
import type { Snapshot } from '../../timeline/snapshot.ts';
import { atMost } from '../at-most.ts';
import { fingerprintChanges } from '../history/drift.ts';
import { compare } from './natural-order.ts';

/** Objects of one kind to which the same happened. */
export interface Difference {
  kind: string;
  names: string[];
  what: string[];
}

/** These move whether or not anything happened. */
const NOISE = /(resourceVersion|renewTime|observedGeneration)$/;
const MOST_FIELDS = 12;

/** Each leaf by its path. A list's items go by their type, name or key where those tell them apart. */
function leaves(value: unknown, path = ''): [string, string][] {
  if (typeof value !== 'object' || value === null) return NOISE.test(path) ? [] : [[path, String(value)]];
  if (!Array.isArray(value)) {
    return Object.entries(value).flatMap(([key, each]) => leaves(each, path ? `${path}.${key}` : key));
  }
  const names = value.map((item, index) => item?.type ?? item?.name ?? item?.key ?? index);
  const areDistinct = new Set(names).size === names.length;
  return value.flatMap((item, index) => leaves(item, `${path}[${areDistinct ? names[index] : index}]`));
}

function fieldChanges(before: KubeObject, after: KubeObject): string[] {
  if (isDeepStrictEqual(before, after)) return [];
  const [was, is] = [new Map(leaves(before)), new Map(leaves(after))];
  const shown = (value = 'none'): string => clip(value, 120);
  const lines = [...new Set([...was.keys(), ...is.keys()])]
    .filter((path) => was.get(path) !== is.get(path))
    .map((path) => `${path}: ${shown(was.get(path))} -> ${shown(is.get(path))}`);
  return atMost(lines, MOST_FIELDS);
}

/** A watch or a node that only one side could see says nothing about change. */
function comparable(own: Snapshot, other: Snapshot): Map<string, KubeObject> {
  const watched = Object.entries(own.objects).flatMap(([id, objects]) => (id in other.objects ? objects : []));
  const nodes = Object.entries(own.nodes).flatMap(([name, node]) => (node && name in other.nodes ? [node] : []));
  return new Map([...nodes, ...watched].map((object) => [object.metadata.uid, object]));
}

export function snapshotDifference(before: Snapshot, after: Snapshot): { changes: Difference[]; unchanged: number } {
  const [was, is] = [comparable(before, after), comparable(after, before)];
  const objects = [...new Map([...was, ...is])].map(([uid, { kind = 'Object', metadata }]) => {
    const [old, now] = [was.get(uid), is.get(uid)];
    return { kind, name: metadata.name, what: old && now ? fieldChanges(old, now) : [old ? 'gone' : 'new'] };
  });
  const changed = objects.filter(({ what }) => what.length > 0);
  const groups = [...groupBy(changed, ({ kind, what }) => JSON.stringify([kind, what])).values()].map((alike) => {
    const [{ kind, what }] = alike;
    return { kind, names: alike.map(({ name }) => name).sort(compare), what };
  });
  const drift =
    before.fingerprint && after.fingerprint ? fingerprintChanges(before.fingerprint, after.fingerprint) : [];
  const versions = drift.length > 0 ? [{ kind: 'Cluster', names: ['versions'], what: drift }] : [];
  return { changes: [...versions, ...groups], unchanged: objects.length - changed.length };
}
