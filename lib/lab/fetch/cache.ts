import { existsSync } from 'node:fs';
import { chmod, mkdir, mkdtemp, readdir, readlink, realpath, rm, stat, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { digest } from '../../base/digest.ts';
import { messageOf, Trouble } from '../../base/errors.ts';
import { capture, isAlive } from '../subprocess.ts';

export type Progress = (line: string) => void;

export interface Cache {
  dir: string;
  progress: Progress;
}

/** A process in another container can look dead while it fetches, so a leftover must also be this old. */
const ABANDONED_AFTER_MS = 60 * 60_000;
const REPORT_EVERY_MS = 10_000;

export function cacheDir(env: NodeJS.ProcessEnv = process.env): string {
  return resolve(env.SEATRIAL_CACHE || join(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'seatrial'));
}

/** Names an entry after what it is made from, so that a changed recipe is never served an old entry. */
export function recipeName(name: string, recipe: readonly unknown[]): string {
  return `${name}-${digest(recipe, 10)}`;
}

/**
 * Returns the folder of a cache entry, calling `fill` to make it if there is none.
 *
 * An entry is filled in a folder of its own and published by a symbolic link, which appears at once or not at all.
 * So a half-finished entry is never seen, concurrent fetches need no lock, and paths that `fill` writes into files stay true.
 */
export async function cached(cache: Cache, name: string, fill: (dir: string) => Promise<void>): Promise<string> {
  const link = join(cache.dir, name);
  if (existsSync(link)) return realpath(link);
  const dir = await makeFolder(cache, name);
  const reporter = setInterval(() => void reportSize(cache, name, dir), REPORT_EVERY_MS);
  try {
    await fill(dir);
    await chmod(dir, 0o755);
    await publish(dir, link);
  } finally {
    clearInterval(reporter);
    if (!(await isPublished(link, basename(dir)))) await rm(dir, { recursive: true, force: true });
  }
  return realpath(link);
}

async function reportSize({ progress }: Cache, name: string, dir: string): Promise<void> {
  const usage = await capture(['du', '-sm', dir]).catch(() => undefined);
  const megabytes = Number.parseInt(usage?.stdout ?? '', 10);
  if (megabytes >= 0) progress(`Still preparing ${name}: ${megabytes} MB so far`);
}

async function makeFolder(cache: Cache, name: string): Promise<string> {
  try {
    await mkdir(cache.dir, { recursive: true });
    await removeAbandoned(cache.dir);
    return await mkdtemp(join(await realpath(cache.dir), `${name}@${process.pid}-`));
  } catch (cause) {
    throw new Trouble(`cannot write to the cache at ${cache.dir}: ${messageOf(cause)}`, {
      remedy: 'Set SEATRIAL_CACHE to a folder that you can write to.',
      cause,
    });
  }
}

async function publish(dir: string, link: string): Promise<void> {
  // A link whose folder someone deleted is in the way.
  const target = await readlink(link).catch(() => undefined);
  if (target !== undefined && !existsSync(link)) await rm(link, { force: true });
  await symlink(basename(dir), link).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'EEXIST') throw error;
  });
}

async function isPublished(link: string, folder: string): Promise<boolean> {
  return (await readlink(link).catch(() => undefined)) === folder;
}

async function removeAbandoned(root: string): Promise<void> {
  for (const folder of await readdir(root)) {
    const [, name, pid] = /^(.+)@(\d+)-\w{6}$/.exec(folder) ?? [];
    if (name === undefined || isAlive(Number(pid)) || (await isPublished(join(root, name), folder))) continue;
    const touched = (await stat(join(root, folder)).catch(() => undefined))?.mtimeMs ?? Date.now();
    if (Date.now() - touched > ABANDONED_AFTER_MS) await rm(join(root, folder), { recursive: true, force: true });
  }
}
