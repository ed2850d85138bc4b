import { createHash } from 'node:crypto';
import { mkdir, readdir, readFile, rename, rmdir } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { messageOf, Trouble } from '../base/errors.ts';
import { codeOf, removeAbandoned, withLock } from './folder-lock.ts';
import { checkKey, checkPrefix, WORK_FOLDER } from './keys.ts';
import type { Store, Stored } from './store.ts';

const MAX_LOST_LOCKS = 20;

const ANOTHER = 'or choose another store with --store.';
const DENIED = { why: 'permission denied', remedy: `Give this user access to the folder, ${ANOTHER}` };
const FULL = { why: 'the disk is full', remedy: `Free some space, ${ANOTHER}` };
const IN_THE_WAY = { why: 'a file is where a folder should be', remedy: `Move the file away, ${ANOTHER}` };
const CAUSES: Record<string, { why: string; remedy: string }> = {
  EACCES: DENIED,
  EPERM: DENIED,
  EROFS: { why: 'the file system is read-only', remedy: `Mount it for writing, ${ANOTHER}` },
  ENOSPC: FULL,
  EDQUOT: FULL,
  ENOTDIR: IN_THE_WAY,
  EEXIST: IN_THE_WAY,
  EISDIR: { why: 'a folder is where the file should be', remedy: `Move the folder away, ${ANOTHER}` },
};

async function explained<T>(verb: string, path: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    const { why, remedy } = CAUSES[codeOf(error)] ?? { why: messageOf(error), remedy: `Check the folder, ${ANOTHER}` };
    throw new Trouble(`Cannot ${verb} ${path}: ${why}`, { remedy, cause: error });
  }
}

function unlessAbsent(error: unknown): undefined {
  if (['ENOENT', 'ENOTDIR', 'EISDIR'].includes(codeOf(error))) return undefined;
  throw error;
}

async function read(path: string): Promise<Stored | undefined> {
  const bytes = await readFile(path).catch(unlessAbsent);
  return bytes && { body: bytes.toString(), version: createHash('sha256').update(bytes).digest('hex') };
}

/** The folder is nearly always there already. */
async function moveInto(staged: string, path: string): Promise<void> {
  await rename(staged, path).catch(async () => {
    await mkdir(dirname(path), { recursive: true });
    await rename(staged, path);
  });
}

async function keysUnder(root: string, folder: string, prefix: string): Promise<string[]> {
  const entries = (await readdir(join(root, folder), { withFileTypes: true }).catch(unlessAbsent)) ?? [];
  const found = entries.map((entry) => {
    const key = folder + entry.name;
    if (!key.startsWith(prefix) || key === WORK_FOLDER) return [];
    return entry.isDirectory() ? keysUnder(root, `${key}/`, prefix) : [key];
  });
  return (await Promise.all(found)).flat();
}

/** One plain file per key. Any number of processes may share the folder, which is made on the first write. */
export function folderStore(dir: string): Store {
  const root = resolve(dir);
  const work = join(root, WORK_FOLDER);
  const pathOf = (key: string): string => join(root, checkKey(key));
  let tidied: Promise<void> | undefined;

  async function locked<T>(key: string, body: string, action: (staged: string) => Promise<T>): Promise<T> {
    tidied ??= removeAbandoned(work);
    await tidied;
    for (let lost = 0; ; lost++) {
      try {
        return await withLock(work, key, body, action);
      } catch (error) {
        if (codeOf(error) !== 'ENOENT' || lost === MAX_LOST_LOCKS) throw error;
      }
    }
  }

  async function write(key: string, body: string, when?: (current: Stored | undefined) => boolean): Promise<boolean> {
    const path = pathOf(key);
    return explained('write', path, () =>
      locked(key, body, async (staged) => {
        if (when && !when(await read(path))) return false;
        await moveInto(staged, path);
        return true;
      }),
    );
  }

  async function pruneEmpty(folder: string): Promise<void> {
    if (folder === root) return;
    await rmdir(folder).then(
      () => pruneEmpty(dirname(folder)),
      () => undefined,
    );
  }

  return {
    async get(key) {
      const path = pathOf(key);
      return explained('read', path, () => read(path));
    },
    async put(key, body) {
      await write(key, body);
    },
    create: (key, body) => write(key, body, (current) => current === undefined),
    swap: (key, body, version) => write(key, body, (current) => current?.version === version),
    async delete(key) {
      const path = pathOf(key);
      await explained('delete', path, () =>
        locked(key, '', async (staged) => (await read(path)) && rename(path, staged)),
      );
      await pruneEmpty(dirname(path));
    },
    async list(prefix) {
      const folder = checkPrefix(prefix).slice(0, prefix.lastIndexOf('/') + 1);
      return (await explained('list', join(root, folder), () => keysUnder(root, folder, prefix))).sort();
    },
    locate: (key) => join(root, key),
  };
}
