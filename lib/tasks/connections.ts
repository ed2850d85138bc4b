import type { Clock } from '../base/clock.ts';
import { UsageError } from '../base/errors.ts';
import { type Cluster, connectCluster } from '../cluster/client.ts';
import { loadKubeconfig } from '../cluster/kubeconfig.ts';
import type { ClusterConfig } from '../config/config.ts';

export interface Connections {
  connect(cluster: ClusterConfig): Promise<Cluster>;
  close(): Promise<void>;
}

async function open({ name, eks, kubeconfig = {} }: ClusterConfig, clock: Clock): Promise<Cluster> {
  if (eks || kubeconfig.secret) throw new UsageError(`cluster ${name}: give a kubeconfig file with --kubeconfig`);
  return connectCluster(await loadKubeconfig(kubeconfig), clock);
}

/** One connection pool for each cluster, kept from one invocation to the next. */
export function openConnections(clock: Clock): Connections {
  const pools = new Map<string, Promise<Cluster>>();
  return {
    connect(cluster) {
      const pool = pools.get(cluster.name) ?? open(cluster, clock);
      pools.set(cluster.name, pool);
      pool.catch(() => pools.delete(cluster.name));
      return pool;
    },
    async close() {
      for (const pool of await Promise.allSettled(pools.values())) if (pool.status === 'fulfilled') pool.value.close();
    },
  };
}
