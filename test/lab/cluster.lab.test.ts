import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readlinkSync, statSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { systemClock } from '../../lib/base/clock.ts';
import { installBusybox, writeImages } from '../../lib/lab/fetch/images.ts';
import { openLab, startLab } from '../../lib/lab/lab.ts';
import { labFolder, readPlan } from '../../lib/lab/lab-folder.ts';
import { apply, kubectl, useLab } from '../support/lab.ts';
import { get, parentOf, patiently, pod, processesOf, readOr, runPods, webPod } from '../support/lab-probes.ts';

/** The settings that can be written, less those that move by themselves. */
function sysctls() {
  const files = ['vm', 'kernel', 'kernel/keys', 'fs', 'net/ipv4', 'net/netfilter']
    .filter((dir) => existsSync(`/proc/sys/${dir}`))
    .flatMap((dir) => readdirSync(`/proc/sys/${dir}`).map((name) => `/proc/sys/${dir}/${name}`))
    .filter(
      (file) => statSync(file).mode & 0o200 && !/ns_last_pid|tainted|stat_refresh|perf_|tcp_fastopen_key/.test(file),
    );
  return Object.fromEntries(files.map((file) => [file, readOr(file)]));
}

const podCgroups = () => readdirSync('/sys/fs/cgroup', { recursive: true }).filter((path) => /kube|k8s/.test(path));
const machine = () => ({ sysctls: sysctls(), cgroups: podCgroups() });

let before;
beforeAll(() => {
  if (process.platform === 'linux') before = machine();
});
const lab = useLab({ nodes: 2, kubeProxy: 'iptables' });

/** Less their forks: httpd makes one for each probe, and a kubelet's child has its name until it runs a program. */
async function pidsOf(name) {
  const hasName = (pid) => basename(readOr(`/proc/${pid}/cmdline`).split('\0')[0]) === name;
  return (await processesOf(lab().dir)).filter((pid) => {
    const parent = parentOf(pid);
    return parent !== undefined && hasName(pid) && !hasName(parent);
  });
}

const podState = async (name) => (await get(lab(), 'pod', name)).status;
const nodeNames = async () => (await get(lab(), 'nodes')).items.map(({ metadata }) => metadata.name);
const fetchInLab = (address) =>
  lab().exec(['busybox', 'wget', '-qO-', `http://${address}:8080`], { timeoutMs: 30_000 });
const kubeletHealth = (name) => kubectl(lab(), 'get', '--raw', `/api/v1/nodes/${name}/proxy/healthz`);

test('a new lab has Ready, untainted Linux nodes on the default version', async () => {
  const { items } = await get(lab(), 'nodes');
  expect(items.map(({ metadata }) => metadata.name)).toEqual(['node-1', 'node-2']);
  for (const { metadata, spec, status } of items) {
    expect(metadata.labels).toMatchObject({ 'kubernetes.io/os': 'linux', 'seatrial.dev/lab-node': 'namespace' });
    expect(spec.taints).toBeUndefined();
    expect(status.nodeInfo.kubeletVersion).toBe('v1.34.3');
    expect(status.conditions).toContainEqual(expect.objectContaining({ type: 'Ready', status: 'True' }));
  }
});

test('the kubeconfig is private, and its server listens on loopback alone', async () => {
  expect(statSync(lab().kubeconfig).mode & 0o077).toBe(0);
  const config = JSON.parse(readOr(lab().kubeconfig));
  expect(config['current-context']).toBe('lab');
  const port = Number(new URL(config.clusters[0].cluster.server).port).toString(16).toUpperCase().padStart(4, '0');
  const listeners = `${readOr('/proc/net/tcp')}${readOr('/proc/net/tcp6')}`.match(
    new RegExp(`\\w+:${port}(?= 0+:0000 0A)`, 'g'),
  );
  expect(listeners).toEqual([`0100007F:${port}`]);
  expect((await lab().exec(['ip', 'route', 'show', 'default'])).stdout).toBe('');
});

test('pods run, reach each other across nodes, and can be reached by exec, logs and port-forward', async () => {
  await runPods(lab(), webPod(lab(), 'one', 'node-1'), webPod(lab(), 'two', 'node-2'));
  const { podIP } = await podState('two');
  expect(await kubectl(lab(), 'exec', 'one', '--', 'wget', '-qO-', `http://${podIP}:8080`)).toBe('two\n');
  expect(await fetchInLab(podIP)).toMatchObject({ status: 0, stdout: 'two\n' });
  await expect.poll(() => kubectl(lab(), 'logs', 'one'), patiently).toBe('serving\n');

  const forward = spawn(lab().kubectl, ['--kubeconfig', lab().kubeconfig, 'port-forward', 'one', ':8080']);
  onTestFinished(() => void forward.kill());
  const [address] = /127\.0\.0\.1:\d+/.exec(String(await once(forward.stdout, 'data')));
  expect(await (await fetch(`http://${address}`)).text()).toBe('one\n');
});

test("running pods changes none of the machine's sysctls and cgroups, and nodes could not", async () => {
  expect(machine()).toEqual(before);
  const pids = await processesOf(lab().dir);
  const cgroups = new Set(pids.map((pid) => readOr(`/proc/${pid}/cgroup`)).filter(Boolean));
  expect(cgroups.size).toBe(1);

  const kubelets = await pidsOf('kubelet');
  const proxies = await pidsOf('kube-proxy');
  expect([kubelets.length, proxies.length]).toEqual([2, 2]);
  for (const pid of [...kubelets, ...proxies]) {
    expect(readlinkSync(`/proc/${pid}/ns/net`)).not.toBe(readlinkSync('/proc/self/ns/net'));
    const mounts = readOr(`/proc/${pid}/mountinfo`).split('\n');
    // The last mount on a path is the one that counts.
    const modes = new Map(mounts.map((line) => line.split(' ')).map((part) => [part[4], part[5]?.slice(0, 2)]));
    const fenced = [...modes].filter(([path]) => /^\/(proc\/sys$|sys\/fs\/cgroup)/.test(path));
    expect(fenced.length).toBeGreaterThan(1);
    expect(fenced.filter(([, mode]) => mode !== 'ro')).toEqual([]);
  }
});

test('an ordinary node has no NFS support', async () => {
  const volumes = [{ name: 'share', nfs: { server: '127.0.0.1', path: '/' } }];
  const volumeMounts = [{ name: 'share', mountPath: '/mnt' }];
  await apply(lab(), pod('nfs', 'node-1', { image: lab().image, volumeMounts }, { volumes }));
  const failures = async () => (await get(lab(), 'events', '--field-selector=reason=FailedMount')).items;
  await expect
    .poll(async () => (await failures()).map(({ message }) => message).join(), patiently)
    .toMatch(/unknown filesystem type 'nfs'|helper program/);
});

test('a stopped kubelet does not answer, and after a restart its pod is the same container', async () => {
  const [{ containerID }] = (await podState('one')).containerStatuses;
  await lab().stopKubelet('node-1');
  await expect(kubeletHealth('node-1')).rejects.toThrow();
  await lab().startKubelet('node-1');
  await lab().restartKubelet('node-1');
  expect(await kubeletHealth('node-1')).toBe('ok');
  expect(await kubectl(lab(), 'exec', 'one', '--', 'hostname')).toBe('one\n');
  expect((await podState('one')).containerStatuses).toMatchObject([{ containerID, restartCount: 0 }]);
});

test('a restarted API server is a new process with the same objects', async () => {
  const [first] = await pidsOf('kube-apiserver');
  await (await openLab(lab().dir)).restartApiServer();
  expect(await nodeNames()).toEqual(['node-1', 'node-2']);
  expect(await pidsOf('kube-apiserver')).not.toContain(first);
});

test('the controller manager restarts with new flags, and bad ones are an error', async () => {
  await expect(lab().restartControllerManager(['--no-such-flag'])).rejects.toThrow(/unknown flag: --no-such-flag/);
  await lab().restartControllerManager(['--enable-garbage-collector=false']);
  const [pid] = await pidsOf('kube-controller-manager');
  expect(readOr(`/proc/${pid}/cmdline`).split('\0')).toContain('--enable-garbage-collector=false');
});

test('a node is powered off, removed and replaced by an empty machine that has the imported images', async () => {
  const { metadata } = await get(lab(), 'node', 'node-2');
  await lab().stopNode('node-2');
  expect(await pidsOf('kubelet')).toHaveLength(1);
  expect(await pidsOf('httpd')).toHaveLength(1);
  await expect(lab().startKubelet('node-2')).rejects.toThrow('node-2 is powered off');
  expect(await nodeNames()).toContain('node-2');
  await kubectl(lab(), 'delete', 'pod', 'two', '--force');
  await lab().removeNode('node-2');
  expect(await nodeNames()).toEqual(['node-1']);

  const work = await mkdtemp(join(tmpdir(), 'seatrial-image-'));
  onTestFinished(() => rm(work, { recursive: true }));
  await installBusybox(join((await readPlan(labFolder(lab().dir))).tools, 'bin/busybox'), join(work, 'root'));
  await writeImages(join(work, 'root'), [{ name: 'lab.invalid/mine:1', config: {} }], join(work, 'mine.tar'));
  await lab().importImage(join(work, 'mine.tar'));
  await writeFile(join(work, 'junk.tar'), 'not an image');
  await expect(lab().importImage(join(work, 'junk.tar'))).rejects.toThrow(/ctr/);

  await lab().startNode('node-2');
  const replaced = await get(lab(), 'node', 'node-2');
  expect(replaced.metadata.uid).not.toBe(metadata.uid);
  await runPods(lab(), pod('mine', 'node-2', { image: 'lab.invalid/mine:1', command: ['sleep', '9999'] }));
  await lab().startNode('node-2');
  expect(await kubectl(lab(), 'exec', 'mine', '--', 'hostname')).toBe('mine\n');
  expect((await podState('mine')).containerStatuses).toMatchObject([{ restartCount: 0 }]);
});

test('a kubelet can outlive its Node', async () => {
  let meanwhile;
  const sleep = vi.spyOn(systemClock, 'sleep').mockImplementationOnce(async (ms) => {
    meanwhile = { ms, nodes: await nodeNames(), kubelets: (await pidsOf('kubelet')).length };
  });
  onTestFinished(() => sleep.mockRestore());
  await lab().removeNode('node-2', { kubeletOutlivesMs: 15_000 });
  expect(meanwhile).toEqual({ ms: 15_000, nodes: ['node-1'], kubelets: 2 });
  expect(await pidsOf('kubelet')).toHaveLength(1);
});

test('a node that the lab does not have, or a name that none can have, is an error', async () => {
  await expect(lab().removeNode('node-7')).rejects.toThrow('the lab has no node node-7; it has node-1, node-2');
  await expect(lab().startNode('../etcd')).rejects.toThrow('"../etcd" is not a node name');
});

test('a second lab runs beside it as a separate, bare control plane', async () => {
  const second = await startLab({ nodes: 0, lifetime: 'attached' });
  onTestFinished(() => second.stop());
  expect((await get(second, 'nodes,pods,deployments', '-A')).items).toEqual([]);
  await second.stop();
  expect(await nodeNames()).toEqual(['node-1']);
});
