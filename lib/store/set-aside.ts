import type * as z from 'zod';
import { digest } from '../base/digest.ts';
import { DamagedDocument, parseDocument, updateBody } from './documents.ts';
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
  return updateBody(store, key, async (body) => {
    try {
      return change(body === undefined ? fresh : parseDocument(body, schema, store.locate(key)), undefined);
    } catch (error) {
      if (body === undefined || !(error instanceof DamagedDocument)) throw error;
      const aside = `damaged/${key}.${digest([body])}`;
      await store.put(aside, body);
      return change(fresh, `${error.message.slice(0, 400)}. It was moved to ${store.locate(aside)}.`);
    }
  });
}
