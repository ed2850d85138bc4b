import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readdir, rm, symlink, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { messageOf, Trouble } from '../../base/errors.ts';
import type { Release } from '../protocol.ts';
import { findProgram, run } from '../subprocess.ts';
import { parseVersion } from '../version.ts';
import { type Cache, cached, type Progress } from './cache.ts';
import { GO_ARCH } from './images.ts';

const PROGRAMS = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubelet', 'kubectl'];
const OFFICIAL_DOWNLOADS = 'https://dl.k8s.io/release';

export type Source = { kind: 'conda'; program: string } | { kind: 'downloads'; url: string };

export function chooseSource(env: NodeJS.ProcessEnv = process.env): Source {
  const url = env.SEATRIAL_KUBERNETES_DOWNLOADS;
  if (url) return { kind: 'downloads', url: url.replace(/\/+$/, '') };
  const program = ['micromamba', 'mamba', 'conda'].map((name) => findProgram(name, env.PATH ?? '')).find(Boolean);
  return program ? { kind: 'conda', program } : { kind: 'downloads', url: OFFICIAL_DOWNLOADS };
}

export async function fetchKubernetes(cache: Cache, wanted: string, source: Source = chooseSource()): Promise<Release> {
  const version = parseVersion(wanted);
  const dir = await cached(cache, `kubernetes-${version}-${GO_ARCH}`, async (dir) => {
    if (source.kind === 'conda') await fromConda(source.program, version, dir, cache.progress);
    else await fromDownloads(source.url, version, dir, cache.progress);
    const missing = PROGRAMS.filter((name) => !existsSync(join(dir, 'bin', name)));
    if (missing.length > 0) throw new Trouble(`Kubernetes ${version} was fetched without ${missing.join(', ')}`);
  });
  return { version, bin: join(dir, 'bin') };
}

async function fromConda(program: string, version: string, dir: string, progress: Progress): Promise<void> {
  progress(`Fetching Kubernetes ${version} from conda-forge with ${basename(program)}`);
  const specs = ['server', 'node', 'client'].map((part) => `kubernetes-${part}==${version}`);
  const [prefix, downloads] = [join(dir, 'env'), join(dir, 'downloads')];
  try {
    // Its own package folder keeps the download out of the user's conda, and concurrent fetches apart.
    await run([program, 'create', '-y', '-p', prefix, '--override-channels', '-c', 'conda-forge', ...specs], {
      cwd: dir,
      env: { CONDA_PKGS_DIRS: downloads, CONDA_REGISTER_ENVS: 'false', MAMBA_REGISTER_ENVS: 'false' },
    });
  } catch (cause) {
    throw new Trouble(`cannot fetch Kubernetes ${version} from conda-forge: ${messageOf(cause)}`, {
      remedy: `conda-forge lacks some versions. For the official builds, set SEATRIAL_KUBERNETES_DOWNLOADS=${OFFICIAL_DOWNLOADS}`,
      cause,
    });
  }
  await rm(downloads, { recursive: true, force: true });
  const unused = (await readdir(join(prefix, 'bin'))).filter((name) => !PROGRAMS.includes(name));
  await Promise.all(unused.map((name) => rm(join(prefix, 'bin', name), { recursive: true })));
  await symlink('env/bin', join(dir, 'bin'));
}

async function fromDownloads(base: string, version: string, dir: string, progress: Progress): Promise<void> {
  await mkdir(join(dir, 'bin'));
  for (const [index, name] of PROGRAMS.entries()) {
    progress(`Fetching ${name} ${version} from ${base} (${index + 1} of ${PROGRAMS.length})`);
    const url = `${base}/v${version}/bin/linux/${GO_ARCH}/${name}`;
    const [expected] = (await download(`${url}.sha256`)).toString().trim().toLowerCase().split(/\s/);
    const program = await download(url);
    if (createHash('sha256').update(program).digest('hex') !== expected) {
      throw new Trouble(`${url} does not match its checksum, so it was not kept`, {
        remedy: 'Try again. If it happens again, a proxy or mirror may be altering downloads.',
      });
    }
    await writeFile(join(dir, 'bin', name), program, { mode: 0o755 });
  }
}

async function download(url: string): Promise<Buffer> {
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
    remedy: status === 404 ? 'Check that this Kubernetes version exists.' : 'Try again later.',
  });
}
