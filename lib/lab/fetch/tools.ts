import { mkdir, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { type Cache, cached, recipeName } from './cache.ts';
import { TRIPLET, unpacked, unpackPackages, writeLauncher } from './debian.ts';
import { type Image, installBusybox, PAUSE_IMAGE, WORKLOAD_IMAGE, writeImages } from './images.ts';

const PACKAGES = [
  'busybox-static',
  'containerd',
  'containernetworking-plugins',
  'crun',
  'etcd-server',
  'iproute2',
  'iptables',
  'nftables',
  'conntrack',
];
/** Without ip6tables, kube-proxy writes rules for IPv4 only, which is all that the lab has. */
const IPTABLES = ['iptables', 'iptables-save', 'iptables-restore'];

const IMAGES: readonly Image[] = [
  { name: WORKLOAD_IMAGE, config: { Cmd: ['sh'] } },
  { name: PAUSE_IMAGE, config: { Cmd: ['sh', '-c', 'trap exit TERM; sleep 2147483647 & wait'] } },
];

/** What every lab needs besides Kubernetes. The folder holds `bin/`, `cni/` and `images.tar`. */
export function fetchTools(cache: Cache): Promise<string> {
  return cached(cache, recipeName('tools', [2, process.arch, PACKAGES, IPTABLES, IMAGES]), async (dir) => {
    const root = join(dir, 'packages');
    await unpackPackages({ names: PACKAGES }, root, cache.progress);

    await mkdir(join(dir, 'bin'));
    for (const name of ['busybox', 'containerd', 'containerd-shim-runc-v2', 'ctr', 'etcd']) {
      await symlink(unpacked(root, name), join(dir, 'bin', name));
    }
    for (const name of ['ip', 'nft', 'conntrack']) await writeLauncher(join(dir, 'bin', name), root, [name]);
    const XTABLES_LIBDIR = unpacked(root, 'xtables', [`lib/${TRIPLET}`]);
    for (const name of IPTABLES) {
      await writeLauncher(join(dir, 'bin', name), root, ['xtables-nft-multi', name], { XTABLES_LIBDIR });
    }
    await writeLauncher(join(dir, 'bin/crun'), root, ['crun', '--cgroup-manager=disabled']);
    // Without mount helpers a node has no NFS, whatever the machine around it has installed.
    await writeFile(join(dir, 'bin/mount'), '#!/bin/sh\nexec /bin/mount --internal-only "$@"\n', { mode: 0o755 });
    await symlink(dirname(unpacked(root, 'host-local', ['lib/cni', 'libexec/cni'])), join(dir, 'cni'));

    await installBusybox(unpacked(root, 'busybox'), join(dir, 'rootfs'));
    await writeImages(join(dir, 'rootfs'), IMAGES, join(dir, 'images.tar'));
    await rm(join(dir, 'rootfs'), { recursive: true });
  });
}
