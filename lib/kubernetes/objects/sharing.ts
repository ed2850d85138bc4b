import type { KubeObject } from './kinds.ts';

// Two states of one object, and two objects of one kind, are mostly alike. Holding what is equal only once lets a large
// cluster and a long timeline fit in a function's memory. So nothing may change a recorded object.

type Fields = Record<string, unknown>;

const hasFields = (value: unknown): value is Fields => typeof value === 'object' && value !== null;

/** Equal to `fresh`, with the parts of `like` wherever they are equal. It changes `fresh`, which nobody else may hold. */
export function share<T>(like: unknown, fresh: T): T {
  if (like === fresh) return like as T;
  if (!hasFields(like) || !hasFields(fresh) || Array.isArray(like) !== Array.isArray(fresh)) return fresh;
  const fields: Fields = fresh;
  const keys = Object.keys(fields);
  let equal = 0;
  for (const key of keys) {
    if (!Object.hasOwn(like, key)) continue;
    fields[key] = share(like[key], fields[key]);
    if (fields[key] === like[key]) equal++;
  }
  return equal === keys.length && equal === Object.keys(like).length ? (like as T) : fresh;
}

/** Shares each state that it is given with the object's last, or else with that of a sibling. */
export function sharer(): <T extends KubeObject>(fresh: T) => T {
  const last = new Map<string, KubeObject>();
  return (fresh) => {
    const { uid, ownerReferences } = fresh.metadata;
    const keys = [uid, `of ${ownerReferences?.[0]?.uid}`, `a ${fresh.kind}`];
    const shared = share(keys.map((key) => last.get(key)).find(Boolean), fresh);
    for (const key of keys) last.set(key, shared);
    return shared;
  };
}
