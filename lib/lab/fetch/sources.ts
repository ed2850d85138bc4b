import { createHash } from 'node:crypto';
import { readdir, rm, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf, Trouble } from '../../base/errors.ts';
import { findProgram, run } from '../subprocess.ts';

export type Source = { kind: 'conda'; program: string } | { kind: 'downloads'; url: string };

/** A project's release downloads, and the environment variable that selects them or a mirror. */
export interface Downloads {
  variable: string;
  official: string;
}

export function chooseSource({ variable, official }: Downloads, env: NodeJS.ProcessEnv = process.env): Source {
  const url = env[variable];
  if (url) return { kind: 'downloads', url: url.replace(/\/+$/, '') };
  const program = ['micromamba', 'mamba', 'conda'].map((name) => findProgram(name, env.PATH ?? '')).find(Boolean);
  return program ? { kind: 'conda', program } : { kind: 'downloads', url: official };
}

export interface CondaPackages {
  /** The product and its version, for messages. */
  what: string;
  specs: readonly string[];
  programs: readonly string[];
  alternative: Downloads;
}

/** Leaves `programs`, and no others, in `dir/bin`. */
export async function installFromConda(conda: string, packages: CondaPackages, dir: string): Promise<void> {
  const { what, specs, programs, alternative } = packages;
  const [prefix, downloads] = [join(dir, 'env'), join(dir, 'downloads')];
  try {
    // Its own package folder keeps the download out of the user's conda, and concurrent fetches apart.
    await run([conda, 'create', '-y', '-p', prefix, '--override-channels', '-c', 'conda-forge', ...specs], {
      cwd: dir,
      env: { CONDA_PKGS_DIRS: downloads, CONDA_REGISTER_ENVS: 'false', MAMBA_REGISTER_ENVS: 'false' },
    });
  } catch (cause) {
    throw new Trouble(`cannot fetch ${what} from conda-forge: ${messageOf(cause)}`, {
      remedy: `conda-forge lacks some versions. For the official builds, set ${alternative.variable}=${alternative.official}`,
      cause,
    });
  }
  await rm(downloads, { recursive: true, force: true });
  const unused = (await readdir(join(prefix, 'bin'))).filter((name) => !programs.includes(name));
  await Promise.all(unused.map((name) => rm(join(prefix, 'bin', name), { recursive: true })));
  await symlink('env/bin', join(dir, 'bin'));
}

/** Checks the file against the `.sha256` file beside it. `ifMissing` is the remedy for a 404. */
export async function downloadVerified(url: string, ifMissing: string): Promise<Buffer> {
  const [expected] = (await download(`${url}.sha256`, ifMissing)).toString().trim().toLowerCase().split(/\s/);
  const content = await download(url, ifMissing);
  if (createHash('sha256').update(content).digest('hex') === expected) return content;
  throw new Trouble(`${url} does not match its checksum, so it was not kept`, {
    remedy: 'Try again. If it happens again, a proxy or mirror may be altering downloads.',
  });
}

async function download(url: string, ifMissing: string): Promise<Buffer> {
  let status: number;
  try {
    const response = await fetch(url);
    if (response.ok) return Buffer.from(await response.arrayBuffer());
    await response.body?.cancel();
    status = response.status;
  } catch (cause) {
    // fetch says only "fetch failed" or "terminated"; the reason is inside.
    const reason = messageOf(cause instanceof Error ? (cause.cause ?? cause) : cause);
    throw new Trouble(`cannot download ${url}: ${reason}`, { remedy: 'Check the network and try again.', cause });
  }
  throw new Trouble(`cannot download ${url}: HTTP ${status}`, {
    remedy: status === 404 ? ifMissing : 'Try again later.',
  });
}
