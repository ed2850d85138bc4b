import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { systemClock } from '../../lib/base/clock.ts';
import { type Cluster, connectCluster } from '../../lib/kubernetes/client/client.ts';
import { loadKubeconfig } from '../../lib/kubernetes/client/kubeconfig.ts';
import { startLab } from '../../lib/lab/lab.ts';
import type { Lab } from '../../lib/lab/lab-handle.ts';

export interface Bench {
  lab: Lab;
  nodes: string[];
  /** The benchmark's own way in, apart from the one that is measured. */
  cluster: Cluster;
  /** For stores and other files. */
  dir: string;
}

export const connectTo = async (path: string) => connectCluster(await loadKubeconfig({ path }), systemClock);

/** Gives `work` a lab, and leaves nothing behind. */
export async function onBench(count: number, work: (bench: Bench) => Promise<void>): Promise<void> {
  const lab = await startLab({ lifetime: 'attached', kubeProxy: 'iptables', nodes: count });
  const dir = await mkdtemp(join(tmpdir(), 'seatrial-bench-'));
  const cluster = await connectTo(lab.kubeconfig);
  try {
    await work({ lab, cluster, dir, nodes: Array.from({ length: count }, (_, index) => `node-${index + 1}`) });
  } finally {
    cluster.close();
    await lab.stop();
    await rm(dir, { recursive: true, force: true });
  }
}

/** For `around`. Deleting a namespace takes Kubernetes 5 s or more, and the lab's end takes it along for nothing. */
export const skippingCleanUp = (event, invoke) =>
  event.task === 'clean-up' ? Promise.resolve({ leftovers: [] }) : invoke();

/** Calls `look` at a fixed rate, from now until `stop`. */
export function poller(everyMs: number, look: () => Promise<unknown>) {
  const stopped = new AbortController();
  const polling = (async () => {
    for (let due = Date.now(); !stopped.signal.aborted; due += everyMs) {
      await look();
      await systemClock.sleep(due + everyMs - Date.now(), stopped.signal);
    }
  })();
  return {
    stop() {
      stopped.abort();
      return polling;
    },
  };
}
