import { isDeepStrictEqual } from 'node:util';
import type { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { clusterCredentials } from '../../aws/credentials.ts';
import type { Clock } from '../../base/clock.ts';
import { MINUTE } from '../../base/duration.ts';
import { Trouble } from '../../base/errors.ts';
import type { ClusterConfig } from '../../config/config.ts';
import { type Cluster, connectCluster } from '../../kubernetes/client/client.ts';
import type { Origin } from '../../results/history/record-result.ts';

export interface Connections {
  connect(cluster: ClusterConfig): Promise<Cluster>;
  close(): Promise<void>;
}

/** A warm function can outlive a cluster's address. */
const ADDRESS_KEPT_MS = 5 * MINUTE;
/** A function may have 1,024 files open, and a warm one meets every cluster. This is more than a sweep has at once. */
const MOST_POOLS_ON_AWS = 32;

/** Each way in is loaded on demand, so that a cold start pays only for the one it takes. */
async function kubeconfigOf(cluster: ClusterConfig, origin: Origin, clock: Clock): Promise<KubeConfig> {
  const { name, eks, kubeconfig = {} } = cluster;
  if (eks) {
    const { eksKubeconfig } = await import('../../aws/eks-access.ts');
    return eksKubeconfig(eks, clusterCredentials(cluster, { origin, clock }), clock);
  }
  if (kubeconfig.secret) {
    const { secretKubeconfig } = await import('../../aws/secret-kubeconfig.ts');
    return secretKubeconfig(kubeconfig.secret, kubeconfig.context);
  }
  if (origin === 'terminal') return (await import('../../kubernetes/client/kubeconfig.ts')).loadKubeconfig(kubeconfig);
  throw new Trouble(`cluster ${name} is reached by a kubeconfig file, which a Lambda function does not have`, {
    remedy: 'Give it the key eks, or put its kubeconfig in Secrets Manager and name that in kubeconfig.secret.',
  });
}

/** One connection pool for each cluster, kept from one invocation to the next. */
export function openConnections(clock: Clock, { origin = 'terminal' }: { origin?: Origin } = {}): Connections {
  const pools = new Map<string, { pool: Promise<Cluster>; until: number }>();
  /** The one that was asked for longest ago comes first. */
  const opened = new Set<Cluster>();

  async function open(cluster: ClusterConfig, earlier: Cluster | undefined): Promise<Cluster> {
    // Trouble at AWS must not cut a run off from a cluster that it can still reach.
    const kubeConfig = await kubeconfigOf(cluster, origin, clock).catch((error: unknown) => {
      if (earlier) return earlier.kubeConfig;
      throw error;
    });
    if (earlier && isDeepStrictEqual(earlier.kubeConfig.clusters, kubeConfig.clusters)) return earlier;
    return connectCluster(kubeConfig, clock);
  }

  function used(connection: Cluster): Cluster {
    opened.delete(connection);
    const [idlest] = opened.add(connection);
    if (idlest && origin === 'aws' && opened.size > MOST_POOLS_ON_AWS) {
      // Only its sockets end. Whoever still holds it gets new ones.
      idlest.close();
      opened.delete(idlest);
    }
    return connection;
  }

  return {
    connect(cluster) {
      const kept = pools.get(cluster.name);
      if (kept && clock.now() < kept.until) return kept.pool.then(used);
      const pool = Promise.resolve(kept?.pool).then((earlier) => open(cluster, earlier));
      // A file is read once: switching kubectl's context in another window must not move a run.
      const isFile = !cluster.eks && !cluster.kubeconfig?.secret;
      pools.set(cluster.name, { pool, until: isFile ? Number.POSITIVE_INFINITY : clock.now() + ADDRESS_KEPT_MS });
      pool.catch(() => pools.delete(cluster.name));
      return pool.then(used);
    },
    async close() {
      await Promise.allSettled([...pools.values()].map(({ pool }) => pool));
      for (const connection of opened) connection.close();
      opened.clear();
    },
  };
}
