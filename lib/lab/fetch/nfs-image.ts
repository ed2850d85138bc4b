import { copyFile, mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { unpacked } from './debian.ts';
import { installBusybox, NFS_IMAGE, writeImages } from './images.ts';
import { putPrograms, putScript } from './rootfs.ts';

/** The path, arguments and last line are those of registry.k8s.io/e2e-test-images/volume/nfs. */
const ENTRY_POINT = '/usr/local/bin/run_nfs.sh';

export const NFS_SCRIPT = `#!/bin/sh
set -e
group=
if [ "\${1-}" = -G ]; then group=$2; shift 2; fi

: >/etc/exports
for dir; do
  printf '"%s" *(rw,fsid=0,insecure,no_root_squash,no_subtree_check)\\n' "$dir" >>/etc/exports
  echo 'Hello from NFS!' >"$dir/index.html"
  [ -z "$group" ] || { chgrp "$group" "$dir"; chmod 070 "$dir"; }
  echo "Serving $dir"
done

trap '/usr/sbin/rpc.nfsd 0; exit 0' TERM
mount -t nfsd nfsd /proc/fs/nfsd
/usr/sbin/exportfs -r
/usr/sbin/rpc.mountd
/usr/sbin/rpc.nfsd --grace-time 10
echo 'NFS started'
while :; do sleep 86400 & wait; done
`;

/** NFS 4 alone needs no rpcbind. It is set here so that it also holds for a later, plain `rpc.nfsd 1`. */
const NFS_CONF = '[nfsd]\nvers3=n\nudp=n\n';

export async function putNetworkTables(root: string, packages: string): Promise<void> {
  for (const name of ['netconfig', 'protocols', 'services']) {
    await copyFile(join(packages, 'etc', name), join(root, 'etc', name));
  }
}

export async function writeNfsImage(root: string, packages: string, busybox: string, archive: string): Promise<void> {
  const programs = ['rpc.nfsd', 'rpc.mountd', 'exportfs'].map((name) => [`usr/sbin/${name}`, unpacked(packages, name)]);
  await putPrograms(root, packages, Object.fromEntries(programs));
  await installBusybox(busybox, root);
  await putNetworkTables(root, packages);
  await putScript(root, ENTRY_POINT, NFS_SCRIPT);
  for (const dir of ['exports', 'run', 'var/lib/nfs/v4recovery']) await mkdir(join(root, dir), { recursive: true });
  for (const table of ['etab', 'rmtab']) await writeFile(join(root, 'var/lib/nfs', table), '');
  await writeFile(join(root, 'etc/nfs.conf'), NFS_CONF);
  // As a volume, /exports is on the node's disk. The container's own overlay cannot be exported.
  const config = { Entrypoint: [ENTRY_POINT], Cmd: ['/exports'], Volumes: { '/exports': {} } };
  await writeImages(root, [{ name: NFS_IMAGE, config }], archive);
}
