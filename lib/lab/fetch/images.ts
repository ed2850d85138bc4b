import { createHash } from 'node:crypto';
import { chmod, copyFile, mkdir, mkdtemp, readdir, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { run } from '../subprocess.ts';

/** `.invalid` never resolves, so a lab image can only come from the lab. */
export const WORKLOAD_IMAGE = 'lab.invalid/busybox:1';
export const PAUSE_IMAGE = 'lab.invalid/pause:1';
export const NFS_IMAGE = 'lab.invalid/nfs:1';

export const GO_ARCH = process.arch === 'arm64' ? 'arm64' : 'amd64';

export interface Image {
  name: string;
  config: { Cmd?: readonly string[]; Entrypoint?: readonly string[]; Volumes?: Record<string, object> };
}

/** Lays out what the stock busybox image holds. Programs already in `root/bin` keep their names. */
export async function installBusybox(busybox: string, root: string): Promise<void> {
  for (const dir of ['bin', 'etc', 'tmp', 'root', 'home', 'var/www']) await mkdir(join(root, dir), { recursive: true });
  await chmod(join(root, 'tmp'), 0o1777);
  await copyFile(busybox, join(root, 'bin/busybox'));
  const taken = new Set(await readdir(join(root, 'bin')));
  const applets = (await run([busybox, '--list'])).split('\n').filter((name) => name !== '' && !taken.has(name));
  await Promise.all(applets.map((name) => symlink('busybox', join(root, 'bin', name))));
  await writeFile(join(root, 'etc/passwd'), 'root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/home:/bin/false\n');
  await writeFile(join(root, 'etc/group'), 'root:x:0:\nnobody:x:65534:\n');
}

/** Packs `root` as the one layer of each image, in the archive format of `docker save`. */
export async function writeImages(root: string, images: readonly Image[], archive: string): Promise<void> {
  const work = await mkdtemp(join(dirname(archive), 'image-'));
  // Pods run as any user, whatever the umask of the user who filled the cache.
  const ownership = ['--owner=0', '--group=0', '--numeric-owner', '--mode=a+rX'];
  await run(['tar', '-C', root, ...ownership, '-cf', join(work, 'layer.tar'), '.']);
  const digest = createHash('sha256').update(await readFile(join(work, 'layer.tar')));
  const rootfs = { type: 'layers', diff_ids: [`sha256:${digest.digest('hex')}`] };
  const manifest = [];
  for (const [index, { name, config }] of images.entries()) {
    const Env = ['PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin'];
    const document = { architecture: GO_ARCH, os: 'linux', config: { Env, ...config }, rootfs };
    await writeFile(join(work, `${index}.json`), JSON.stringify(document));
    manifest.push({ Config: `${index}.json`, RepoTags: [name], Layers: ['layer.tar'] });
  }
  await writeFile(join(work, 'manifest.json'), JSON.stringify(manifest));
  await run(['tar', '-C', work, '-cf', archive, ...(await readdir(work))]);
  await rm(work, { recursive: true });
}
