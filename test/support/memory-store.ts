import { checkKey, checkPrefix } from '../../lib/store/keys.ts';
import type { Store, Stored } from '../../lib/store/store.ts';

/** A store for unit tests. It passes the same contract test as the real ones. */
export function memoryStore(): Store {
  const entries = new Map<string, Stored>();
  let writes = 0;
  const write = (key: string, body: string) => {
    entries.set(key, { body, version: String(++writes) });
    return true;
  };
  return {
    get: async (key) => entries.get(checkKey(key)),
    put: async (key, body) => void write(checkKey(key), body),
    create: async (key, body) => !entries.has(checkKey(key)) && write(key, body),
    swap: async (key, body, version) => entries.get(checkKey(key))?.version === version && write(key, body),
    delete: async (key) => void entries.delete(checkKey(key)),
    async list(prefix) {
      checkPrefix(prefix);
      return [...entries.keys()].filter((key) => key.startsWith(prefix)).sort();
    },
    locate: (key) => `memory://${key}`,
  };
}
