import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { systemClock } from '../../../lib/base/clock.ts';
import { wasRefused } from '../../../lib/kubernetes/client/answers.ts';
import { connectCluster } from '../../../lib/kubernetes/client/client.ts';
import { loadKubeconfig } from '../../../lib/kubernetes/client/kubeconfig.ts';
import { startLab } from '../../../lib/lab/lab.ts';
import type { Lab } from '../../../lib/lab/lab-handle.ts';
import { apply, kubectl } from '../lab.ts';
import { controller, type Installation } from './controller.ts';
import { CRD } from './objects.ts';
import { bridge, certificateFor } from './wiring.ts';

const ROUND_EVERY_MS = 200;
/** The stand-in's agents send no heartbeats. */
export const VIRTUAL_CONTROLLER_FLAGS = ['--node-monitor-grace-period=1h'];

const connect = async (lab: Lab) => connectCluster(await loadKubeconfig({ path: lab.kubeconfig }), systemClock);

export type StandIn = Awaited<ReturnType<typeof startStandIn>>;

/**
 * What the scenarios can see of k3k: a host lab with real server and agent pods, a lab with no nodes as the virtual
 * cluster, and the work of k3k's controller and agents done in this process. The Clusters' names are given here,
 * since the second API server's certificate must hold them.
 */
export async function startStandIn(clusterNames: string[]) {
  const dir = await mkdtemp(join(tmpdir(), 'seatrial-k3k-'));
  const serviceNames = clusterNames.map((name) => `k3k-${name}-service`);
  const { cert, key, authority } = await certificateFor(dir, serviceNames);
  const [hostLab, virtualLab] = await Promise.all([
    startLab({ lifetime: 'attached', kubeProxy: 'none', nodes: 2 }),
    startLab({
      lifetime: 'attached',
      nodes: 0,
      apiServerFlags: [`--tls-sni-cert-key=${cert},${key}`],
      controllerManagerFlags: VIRTUAL_CONTROLLER_FLAGS,
    }),
  ]);
  const [host, virtual] = await Promise.all([connect(hostLab), connect(virtualLab)]);

  const admin = parse(await readFile(virtualLab.kubeconfig, 'utf8'));
  const virtualPort = Number(new URL(admin.clusters[0].cluster.server).port);
  // k3k writes an address that works only inside the host. Here, too, it leads nowhere.
  admin.clusters[0].cluster = { server: 'https://127.0.0.1:9', 'certificate-authority-data': authority };
  const relay = await bridge(hostLab, dir, virtualPort);
  const installation: Installation = {
    ...{ host, virtual, relay, virtualPort },
    image: hostLab.image,
    kubeconfig: stringify(admin),
    switches: {},
    seen: [],
  };

  const stopping = new AbortController();
  const errors: unknown[] = [];
  let running: Promise<void> | undefined;

  async function keepReconciling() {
    const round = controller(installation);
    while (!stopping.signal.aborted) {
      // A round that loses a race is made good by the next.
      await round().catch((error) => wasRefused(error, 404, 409) || errors.push(error));
      await systemClock.sleep(ROUND_EVERY_MS, stopping.signal);
    }
  }

  return {
    ...installation,
    ...{ hostLab, virtualLab, relay, dir, errors },
    async install() {
      await apply(hostLab, CRD);
      await kubectl(hostLab, 'wait', '--for=condition=Established', '--timeout=2m', `crd/${CRD.metadata.name}`);
      running ??= keepReconciling();
    },
    async stop() {
      stopping.abort();
      await running;
      for (const each of [relay, host, virtual]) each.close();
      await Promise.all([hostLab.stop(), virtualLab.stop()]);
      await rm(dir, { recursive: true, force: true });
    },
  };
}
