import { once } from 'node:events';
import { copyFile, readFile, rm, writeFile } from 'node:fs/promises';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { LOAD_NETFILTER } from '../fetch/vm.ts';
import { logTail } from '../lab-folder.ts';
import { TIMEOUT_MS } from '../protocol.ts';
import { type Argv, shellQuote } from '../subprocess.ts';
import type { HubContext, Machine, NodeSpec } from './context.ts';
import { attachLink, deleteLink, ip, nodeIpCommands } from './network.ts';
import { CONFIG, CONTAINERD_SOCKET, configureKubelet, writeNodeFiles } from './node-config.ts';
import { startProcess } from './supervisor.ts';

const LOGS = '/run/logs';

/** A machine with a kernel of its own, and so with NFS and cgroups. It is emulated, which needs nothing of the host. */
export async function powerOnVm(context: HubContext, node: NodeSpec, files: string): Promise<Machine> {
  const { name, net, disk } = node;
  const { cache, tools } = context.plan;
  const config = join(disk, 'config');
  await writeNodeFiles(context, node, { program: '/bin/runc', cniPlugins: '/bin', cgroups: 'own' });
  await ip(`tuntap add ${net.link} mode tap`);
  await attachLink(net);

  const serial = createServer();
  await once(serial.listen(0, '127.0.0.1'), 'listening');
  const command = qemuCommand(context, node, files, (serial.address() as AddressInfo).port);
  const qemu = startProcess(command, join(context.folder.logs, `${name}.log`));
  const answers = once(serial, 'connection').then((event) => {
    const [socket] = event as [Socket];
    const lines = createInterface(socket.on('error', () => undefined)).on('error', () => undefined);
    return { socket, lines: lines[Symbol.asyncIterator]() };
  });

  async function powerOff(): Promise<void> {
    await qemu.kill();
    serial.close();
    await deleteLink(net);
  }

  /** Runs shell commands in the guest. With none, waits for the answer that says it has booted. */
  async function guest(what: string, ...commands: string[]): Promise<void> {
    const answer = answers.then(async ({ socket, lines }) => {
      if (commands.length > 0) socket.write(`${commands.join('; ')}\n`);
      return (await lines.next()).value;
    });
    // After a lost answer, every later one would be taken for the wrong command's.
    const timer = setTimeout(() => void qemu.kill(), TIMEOUT_MS);
    const status = await Promise.race([answer, qemu.exited]).finally(() => clearTimeout(timer));
    if (status !== '0') throw new Error(`${name} could not ${what}\n${await logTail(context.folder, name)}`);
  }

  const keepRunning = (program: string, argv: readonly string[]): string => {
    const loop = `while :; do ${argv.map(shellQuote).join(' ')}; sleep 0.5; done`;
    return `setsid sh -c ${shellQuote(loop)} >>${LOGS}/${name}.${program}.log 2>&1 & echo $! >/run/${program}.pid`;
  };
  const stop = (program: string): Promise<void> =>
    guest(
      `stop its ${program}`,
      `if [ -e /run/${program}.pid ]; then kill -9 -$(cat /run/${program}.pid); rm /run/${program}.pid; fi`,
    );
  /** The guest runs kube-proxy, iptables and nft from the host's cache. Their kernel modules are slow to load. */
  const useNetfilter = [`export PATH=$PATH:${shellQuote(join(tools, 'bin'))}`, LOAD_NETFILTER];

  async function upload(file: string, what: string, use: (path: string) => string[]): Promise<void> {
    await copyFile(file, join(config, 'upload'));
    await guest(what, ...use(`${CONFIG}/upload`)).finally(() => rm(join(config, 'upload')));
  }

  try {
    await guest('boot');
    await guest(
      'start its container runtime',
      `mkdir ${CONFIG} ${LOGS}`,
      `mount -t 9p -o trans=virtio,msize=512000 config ${CONFIG}`,
      `mount -t 9p -o trans=virtio logs ${LOGS}`,
      `mkdir -p ${shellQuote(cache)}`,
      `mount -t 9p -o ro,trans=virtio,msize=512000,cache=loose cache ${shellQuote(cache)}`,
      `hostname ${name}`,
      ...nodeIpCommands(net).map((command) => `ip ${command}`),
      'echo 1 >/proc/sys/net/ipv4/ip_forward',
      keepRunning('containerd', ['containerd', '--config', `${CONFIG}/containerd.toml`]),
      `until [ -e ${CONTAINERD_SOCKET} ]; do sleep 0.2; done`,
      'for archive in /images/*; do ctr --connect-timeout 120s -n k8s.io images import $archive; done',
    );
  } catch (error) {
    await powerOff();
    throw error;
  }

  return {
    async startKubelet({ version, bin }) {
      await stop('kubelet');
      const args = await configureKubelet(context, node, 'vm', version);
      await upload(join(bin, 'kubelet'), 'start its kubelet', (path) => [
        'rm -f /bin/kubelet',
        `cp ${path} /bin/kubelet`,
        keepRunning('kubelet', ['/bin/kubelet', ...args]),
      ]);
    },
    stopKubelet: () => stop('kubelet'),
    async startKubeProxy({ bin }, flags) {
      await stop('kube-proxy');
      await guest(
        'start its kube-proxy',
        ...useNetfilter,
        keepRunning('kube-proxy', [join(bin, 'kube-proxy'), ...flags]),
      );
    },
    stopKubeProxy: () => stop('kube-proxy'),
    async shell(script) {
      await writeFile(join(config, 'script'), script);
      const command = 'timeout -s KILL 60 sh -e script >stdout 2>stderr && echo 0 >status || echo $? >status';
      await guest('run a script', ...useNetfilter, `cd ${CONFIG}`, command);
      const read = (file: string): Promise<string> => readFile(join(config, file), 'utf8');
      return { status: Number(await read('status')), stdout: await read('stdout'), stderr: await read('stderr') };
    },
    importImage: (archive) => upload(archive, 'import the image', (path) => [`ctr -n k8s.io images import ${path}`]),
    powerOff,
  };
}

function qemuCommand({ folder, plan }: HubContext, { net, disk }: NodeSpec, files: string, serialPort: number): Argv {
  const escaped = (path: string): string => path.replaceAll(',', ',,');
  const share = (tag: string, path: string, options = ''): string[] => [
    '-virtfs',
    `local,mount_tag=${tag},security_model=none,path=${escaped(path)}${options}`,
  ];
  return [
    // With snapshot=on the cached disk is only read. Writes go to TMPDIR, and vanish with the machine.
    'env',
    `TMPDIR=${disk}`,
    join(files, 'qemu'),
    // One processor: with two, the guest froze as its first containers started.
    ...['-accel', 'tcg', '-cpu', 'Nehalem', '-smp', '1', '-m', '2048'],
    ...['-nodefaults', '-no-user-config', '-no-reboot', '-display', 'none'],
    ...['-kernel', join(files, 'vmlinuz'), '-initrd', join(files, 'initrd')],
    ...['-append', 'console=ttyS0 quiet mitigations=off panic=-1 no_timer_check cryptomgr.notests'],
    ...['-drive', `file=${escaped(join(files, 'disk.img'))},format=raw,if=virtio,snapshot=on`],
    ...['-netdev', `tap,id=lab,ifname=${net.link},script=no,downscript=no`],
    ...['-device', `virtio-net-pci,netdev=lab,mac=${net.mac},romfile=`],
    ...['-serial', 'stdio', '-serial', `tcp:127.0.0.1:${serialPort}`],
    ...share('config', join(disk, 'config')),
    ...share('logs', folder.logs),
    ...share('cache', plan.cache, ',readonly=on'),
  ];
}
