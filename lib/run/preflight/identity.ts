import { UsageError } from '../../base/errors.ts';
import type { ClusterConfig } from '../../config/config.ts';
import type { Cluster } from '../../kubernetes/client/client.ts';
import { NAMESPACES } from '../../kubernetes/objects/kinds.ts';

export async function identityOf(cluster: Cluster): Promise<string | undefined> {
  return (await cluster.get(NAMESPACES, { name: 'kube-system' }))?.metadata.uid;
}

/** Refuses a cluster other than the one that the configuration pins. */
export async function checkIdentity(cluster: Cluster, { name, identity }: ClusterConfig): Promise<void> {
  if (identity === undefined) return;
  const found = await identityOf(cluster);
  if (found === identity.toLowerCase()) return;
  throw new UsageError(
    `this is not the cluster ${name}: its kube-system namespace has the UID ${found}, not ${identity}. Check the context, or update "identity"`,
  );
}
