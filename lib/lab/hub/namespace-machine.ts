import { existsSync } from 'node:fs';
import { mkdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { systemClock } from '../../base/clock.ts';
import { logTail } from '../lab-folder.ts';
import { TIMEOUT_MS } from '../protocol.ts';
import { type Argv, capture, run } from '../subprocess.ts';
import type { HubContext, Machine, NodeSpec } from './context.ts';
import { attachLink, deleteLink, ip, nodeIpCommands } from './network.ts';
import { CONFIG, CONTAINERD_SOCKET, configureKubelet, writeNodeFiles } from './node-config.ts';
import { childOf, startProcess } from './supervisor.ts';

/** The kubelet writes these settings, which are the whole machine's, unless it reads the values that it wants. */
const KUBELET_SYSCTLS = {
  'vm/overcommit_memory': 1,
  'vm/panic_on_oom': 0,
  'kernel/panic': 10,
  'kernel/panic_on_oops': 1,
  'kernel/keys/root_maxkeys': 1_000_000,
  'kernel/keys/root_maxbytes': 25_000_000,
};

/** A node's process 1: it isolates the node from the host, then stays to reap orphans. */
const INIT = `
set -eu
name=$1 cache=$3
cd "$2"
echo "$name" >/proc/sys/kernel/hostname
echo 1 >/proc/sys/net/ipv4/ip_forward

# The cache may lie under a folder that is about to be covered.
exec 3<"$cache"
mount -t tmpfs -o mode=755 tmpfs /run
mkdir ${CONFIG}
mount -c --bind config ${CONFIG}
mount -c --bind log /var/log
mount -c --bind lib /var/lib
[ -d "$cache" ] || { mkdir -p "$cache"; mount -c --bind /proc/self/fd/3 "$cache"; }

# crun refuses hybrid cgroups. The rest are read-only, or kubelets would remove each other's pods.
umount /sys/fs/cgroup/unified 2>/dev/null || true
for point in $(findmnt -rno TARGET -R /sys/fs/cgroup); do mount -o remount,bind,ro "$point"; done

# Of the sysctls, only those of the node's own network can be written.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
fake() { file=$(mktemp -p /run); echo "$2" >"$file"; mount --bind "$file" "/proc/sys/$1"; }
${Object.entries(KUBELET_SYSCTLS)
  .map(([name, value]) => `fake ${name} ${value}`)
  .join('\n')}

mount --make-rshared /
: >/run/booted
while :; do sleep 86400 & wait; done
`;

/** A machine made of namespaces: its own processes, mounts, network and host name, on the kernel around it. */
export async function powerOnNamespaces(context: HubContext, node: NodeSpec): Promise<Machine> {
  const { folder, plan, supervisor } = context;
  const { name, net, disk } = node;
  const [containerd, kubelet, kubeProxy] = [`${name}.containerd`, `${name}.kubelet`, `${name}.kube-proxy`];
  const runtime = { program: join(plan.tools, 'bin/crun'), cniPlugins: join(plan.tools, 'cni') };
  await writeNodeFiles(context, node, { ...runtime, cgroups: 'none' });
  await Promise.all(['lib', 'log'].map((dir) => mkdir(join(disk, dir))));

  const namespaces = ['--net', '--mount', '--uts', '--ipc', '--pid'];
  const init = startProcess(
    [
      'unshare',
      ...namespaces,
      '--fork',
      '--mount-proc',
      '--kill-child',
      'sh',
      '-c',
      INIT,
      'init',
      name,
      disk,
      plan.cache,
    ],
    join(folder.logs, `${name}.log`),
  );
  const waitForFile = async (file: string, log: string): Promise<void> => {
    const deadline = systemClock.now() + TIMEOUT_MS;
    while (!existsSync(`/proc/${init.child.pid}/root${file}`)) {
      if (!init.isRunning() || supervisor.failing().includes(log) || systemClock.now() > deadline) {
        throw new Error(`${name} did not boot\n${await logTail(folder, log)}`);
      }
      await systemClock.sleep(20);
    }
  };

  let pid: number | undefined;
  const inside = (...command: string[]): Argv => ['nsenter', `--target=${pid}`, ...namespaces, ...command];
  const machine: Machine = {
    async startKubelet({ version, bin }) {
      const args = await configureKubelet(context, node, 'namespace', version);
      await supervisor.start(kubelet, inside(join(bin, 'kubelet'), ...args));
    },
    stopKubelet: () => supervisor.stop(kubelet),
    startKubeProxy: ({ bin }, flags) => supervisor.start(kubeProxy, inside(join(bin, 'kube-proxy'), ...flags)),
    stopKubeProxy: () => supervisor.stop(kubeProxy),
    shell: (script) => capture(inside('timeout', '-s', 'KILL', '60', 'sh', '-ec', script)),
    async importImage(archive) {
      await run(inside('ctr', '-n', 'k8s.io', 'images', 'import', '-'), { input: await readFile(archive) });
    },
    async powerOff() {
      await Promise.all([kubelet, kubeProxy, containerd].map(supervisor.stop));
      await deleteLink(net);
      await init.kill();
    },
  };

  try {
    await waitForFile('/run/booted', name);
    pid = childOf(init.child);
    await ip(`link add ${net.link} type veth peer name eth0 address ${net.mac} netns ${pid}`);
    await attachLink(net);
    await run(inside('ip', '-batch', '-'), { input: `${nodeIpCommands(net).join('\n')}\n` });
    await supervisor.start(containerd, inside('containerd', '--config', `${CONFIG}/containerd.toml`));
    await waitForFile(CONTAINERD_SOCKET, containerd);
    await machine.importImage(join(plan.tools, 'images.tar'));
    // containerd unpacks it on the nodes that come to run it.
    if (plan.network)
      await run(inside('ctr', '-n', 'k8s.io', 'images', 'import', '--no-unpack', plan.network.dnsArchive));
    return machine;
  } catch (error) {
    await machine.powerOff();
    throw error;
  }
}
