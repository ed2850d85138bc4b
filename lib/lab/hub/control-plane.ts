import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import { systemClock } from '../../base/clock.ts';
import { logTail } from '../lab-folder.ts';
import { type Credentials, type Release, TIMEOUT_MS } from '../protocol.ts';
import { minorOf } from '../version.ts';
import type { HubContext } from './context.ts';
import { API_PORT, API_SERVICE_ADDRESS, HUB_ADDRESS, SERVICE_RANGE } from './network.ts';
import { issue } from './pki.ts';

const CONTROLLER_MANAGER_PORT = 10257;
const ETCD_PORT = 2379;
const ETCD_URL = `http://127.0.0.1:${ETCD_PORT}`;

/** Each `start` replaces a program that is running. What it is not given stays as it was. */
export interface ControlPlane {
  admin: Credentials;
  release(): Release;
  startApiServer(release?: Release): Promise<void>;
  startControllerManager(flags?: readonly string[]): Promise<void>;
  startScheduler(): Promise<void>;
  stopScheduler(): Promise<void>;
}

export async function createControlPlane(context: HubContext): Promise<ControlPlane> {
  const { folder, plan, ca, supervisor } = context;
  const file = (name: string): string => join(folder.state, name);
  await supervisor.start('etcd', [
    'etcd',
    `--data-dir=${file('etcd')}`,
    `--listen-client-urls=${ETCD_URL}`,
    `--advertise-client-urls=${ETCD_URL}`,
    '--listen-peer-urls=http://127.0.0.1:2380',
    // A single member still waits for an election timeout before it serves.
    '--heartbeat-interval=20',
    '--election-timeout=100',
  ]);

  const addresses = ['127.0.0.1', HUB_ADDRESS, API_SERVICE_ADDRESS].map((address) => `IP:${address}`);
  const service = 'kubernetes.default.svc';
  const qualified = plan.network ? [`${service}.${plan.network.clusterDomain}`] : [];
  const names = ['localhost', 'kubernetes', 'kubernetes.default', service, ...qualified].map((name) => `DNS:${name}`);
  const [admin, serving] = await Promise.all([
    issue(ca, file('admin'), '/O=system:masters/CN=admin'),
    issue(ca, file('api'), '/CN=kube-apiserver', [...addresses, ...names]),
  ]);
  const tokenKey = file('tokens.key');
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  await writeFile(tokenKey, privateKey.export({ type: 'sec1', format: 'pem' }));

  let { release, controllerManagerFlags } = plan;
  const before = (minor: number, ...flags: string[]): string[] => (minorOf(release.version) < minor ? flags : []);
  const clientFlags = (): string[] => [
    `--kubeconfig=${admin.kubeconfig}`,
    '--leader-elect=false',
    ...before(22, '--port=0'),
  ];

  return {
    admin: admin.credentials,
    release: () => release,
    async startApiServer(next = release) {
      release = next;
      // An API server that finds etcd's port closed backs off for a second.
      await waitForPort(context, 'etcd', ETCD_PORT);
      await supervisor.start('kube-apiserver', [
        join(release.bin, 'kube-apiserver'),
        `--etcd-servers=${ETCD_URL}`,
        `--advertise-address=${HUB_ADDRESS}`,
        `--secure-port=${API_PORT}`,
        `--cert-dir=${file('certs')}`,
        `--tls-cert-file=${serving.cert}`,
        `--tls-private-key-file=${serving.key}`,
        `--client-ca-file=${ca.cert}`,
        '--authorization-mode=Node,RBAC',
        `--service-account-key-file=${tokenKey}`,
        `--service-account-signing-key-file=${tokenKey}`,
        '--service-account-issuer=https://kubernetes.default.svc',
        `--service-cluster-ip-range=${SERVICE_RANGE}`,
        '--allow-privileged',
        '--kubelet-preferred-address-types=InternalIP',
        `--kubelet-client-certificate=${admin.cert}`,
        `--kubelet-client-key=${admin.key}`,
        ...before(20, '--insecure-port=0', '--api-audiences=lab'),
        ...plan.apiServerFlags,
      ]);
    },
    async startControllerManager(flags = controllerManagerFlags) {
      controllerManagerFlags = [...flags];
      await supervisor.start('kube-controller-manager', [
        join(release.bin, 'kube-controller-manager'),
        ...clientFlags(),
        `--service-account-private-key-file=${tokenKey}`,
        `--root-ca-file=${ca.cert}`,
        // By default it makes this folder under the machine's /usr.
        `--flex-volume-plugin-dir=${file('volume-plugins')}`,
        ...flags,
        '--bind-address=127.0.0.1',
        `--secure-port=${CONTROLLER_MANAGER_PORT}`,
        `--tls-cert-file=${serving.cert}`,
        `--tls-private-key-file=${serving.key}`,
      ]);
      await waitForPort(context, 'kube-controller-manager', CONTROLLER_MANAGER_PORT);
    },
    startScheduler: () =>
      supervisor.start('kube-scheduler', [join(release.bin, 'kube-scheduler'), ...clientFlags(), '--secure-port=0']),
    stopScheduler: () => supervisor.stop('kube-scheduler'),
  };
}

/** A program opens its port only after it has accepted its flags. */
async function waitForPort({ folder, supervisor }: HubContext, name: string, port: number): Promise<void> {
  const deadline = systemClock.now() + TIMEOUT_MS;
  while (!supervisor.failing().includes(name) && systemClock.now() < deadline) {
    const socket = connect(port, '127.0.0.1');
    const open = await once(socket, 'connect').then(Boolean, () => false);
    socket.destroy();
    if (open) return;
    await systemClock.sleep(25);
  }
  throw new Error(`the lab's ${name} does not start\n${await logTail(folder, name)}`);
}
