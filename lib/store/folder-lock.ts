import { createHash, randomUUID } from 'node:crypto';
import { mkdir, readdir, rename, rm, rmdir, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { systemClock } from '../base/clock.ts';
import { HOUR } from '../base/duration.ts';

/*
 * A lock on one key that is safe to take away at any moment, because Node has no lock that dies with its process.
 *
 * The lock is a directory that holds its owner's directory, which holds the body to be written. Renaming onto a
 * directory succeeds only while that is absent or empty, so there is one owner. The owner changes the key only by
 * renaming a file out of, or into, its own directory. Removing that directory therefore frees the lock and makes the
 * late write fail in one go. The timeout decides how soon a dead writer is noticed; correctness does not need it.
 */

const STALE_AFTER_MS = 2_000;
const ABANDONED_MS = HOUR;
const STAGING = 'staging-';

export const codeOf = (error: unknown): string => String((error as NodeJS.ErrnoException | undefined)?.code);

const remove = (path: string): Promise<void> => rm(path, { recursive: true, force: true, maxRetries: 3 });

async function acquire(staging: string, lock: string): Promise<void> {
  let seen = { owner: '', since: 0 };
  for (;;) {
    try {
      return await rename(staging, lock);
    } catch (error) {
      if (!['ENOTEMPTY', 'EEXIST'].includes(codeOf(error))) throw error;
    }
    const [owner] = await readdir(lock).catch((error) => (codeOf(error) === 'ENOENT' ? [] : Promise.reject(error)));
    if (owner === undefined) continue;
    if (owner !== seen.owner) seen = { owner, since: performance.now() };
    if (performance.now() - seen.since > STALE_AFTER_MS) await remove(join(lock, owner));
    else await systemClock.sleep(1 + Math.random() * 10);
  }
}

/** Runs `action` holding the key's lock. It gets a file that holds `body`; ENOENT on that file means the lock was lost. */
export async function withLock<T>(
  work: string,
  key: string,
  body: string,
  action: (staged: string) => Promise<T>,
): Promise<T> {
  const owner = randomUUID();
  const staging = join(work, STAGING + owner);
  // Lower case, since two spellings may be one file.
  const lock = join(work, createHash('sha256').update(key.toLowerCase()).digest('hex'));
  try {
    await mkdir(join(staging, owner), { recursive: true });
    await writeFile(join(staging, owner, 'body'), body, { flag: 'wx', flush: true });
    await acquire(staging, lock);
  } catch (error) {
    await remove(staging).catch(() => undefined);
    throw error;
  }
  try {
    return await action(join(lock, owner, 'body'));
  } finally {
    // It is empty unless the action left the body there.
    await rmdir(join(lock, owner)).catch(() => remove(join(lock, owner)));
    await rmdir(lock).catch(() => undefined);
  }
}

/** Removes what killed writers left. Best effort: it only takes up room. */
export async function removeAbandoned(work: string): Promise<void> {
  for (const name of await readdir(work).catch(() => [])) {
    const path = join(work, name);
    await stat(path)
      .then(({ mtimeMs }) => (systemClock.now() - mtimeMs > ABANDONED_MS ? remove(path) : undefined))
      .catch(() => undefined);
  }
}
