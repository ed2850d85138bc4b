import type * as z from 'zod';
import { digest } from '../base/digest.ts';
import { DamagedDocument, FORMAT_VERSION, readDocument, updateDocument } from './documents.ts';
import type { Store } from './store.ts';

/**
 * As updateDocument, but a damaged document is copied under `damaged/` and `change` starts from `fresh`, with a
 * sentence that says so. The replacement is a swap of the damaged version, so it cannot undo another writer's repair.
 */
export async function updateOrSetAside<T extends object>(
  store: Store,
  key: string,
  { schema, fresh }: { schema: z.ZodType<T>; fresh: T },
  change: (current: T, damage: string | undefined) => T,
): Promise<T> {
  let damage: string | undefined;
  const get: Store['get'] = async () => {
    damage = undefined;
    const stored = await store.get(key);
    try {
      await readDocument({ ...store, get: async () => stored }, key, schema);
      return stored;
    } catch (error) {
      if (!stored || !(error instanceof DamagedDocument)) throw error;
      const aside = `damaged/${key}.${digest([stored.body])}`;
      await store.put(aside, stored.body);
      damage = `${error.message.slice(0, 400)}. It was moved to ${store.locate(aside)}.`;
      return { version: stored.version, body: JSON.stringify({ formatVersion: FORMAT_VERSION, ...fresh }) };
    }
  };
  return updateDocument({ ...store, get }, key, schema, (current) => change(current ?? fresh, damage));
}
