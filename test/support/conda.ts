import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdir } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';

const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'seatrial', 'test-tools');

// An environment holds its own path, so it cannot be built aside and moved. A marker, written last, says it is whole.
const INSTALL = `
prefix=$1; shift
[ -e "$prefix/.complete" ] && exit 0
rm -rf "$prefix"
micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$prefix" "$@"
touch "$prefix/.complete"`;

/** The prefix of an environment with these conda-forge packages (programs are in its `bin`), fetched on first use. */
export async function condaEnv(name: string, packages: string[]): Promise<string> {
  const prefix = join(CACHE, `${name}-${createHash('sha256').update(packages.join(' ')).digest('hex').slice(0, 8)}`);
  await mkdir(CACHE, { recursive: true });
  try {
    // The kernel frees the lock when its holder dies.
    await promisify(execFile)('flock', [`${prefix}.lock`, 'sh', '-ec', INSTALL, 'sh', prefix, ...packages]);
  } catch (error) {
    const why = error.stderr || error.message;
    throw new Error(`Cannot fetch ${packages.join(', ')} from conda-forge (needs micromamba and flock): ${why}`);
  }
  return prefix;
}
