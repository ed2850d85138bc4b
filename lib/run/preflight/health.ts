import { explainCordon } from '../../engine/clean-up/traces.ts';
import type { Cluster } from '../../kubernetes/client/client.ts';
import { DAEMON_SETS, DEPLOYMENTS, NAMESPACES, NODES } from '../../kubernetes/objects/kinds.ts';
import { isNodeReady } from '../../kubernetes/objects/node-state.ts';
import { DISRUPTIVE_LABEL, MANAGED_BY, selectorOf } from '../../kubernetes/objects/ownership.ts';

/** On a large cluster some nodes are always joining or leaving, so a tenth of a workload may be missing. */
const isShort = (available = 0, wanted = 0): boolean => wanted - available > Math.floor(wanted / 10);

async function unavailableAddOns(cluster: Cluster): Promise<string[]> {
  const scope = { namespace: 'kube-system' };
  const [deployments, daemonSets] = await Promise.all([
    cluster.list(DEPLOYMENTS, scope),
    cluster.list(DAEMON_SETS, scope),
  ]);
  const counts = [
    ...deployments.items.map(
      ({ metadata, spec, status }) => [metadata.name, status?.availableReplicas, spec?.replicas] as const,
    ),
    ...daemonSets.items.map(
      ({ metadata, status }) => [metadata.name, status?.numberAvailable, status?.desiredNumberScheduled] as const,
    ),
  ];
  return counts
    .filter(([, available, wanted]) => isShort(available, wanted))
    .map(([name, available = 0, wanted]) => `kube-system/${name} has ${available} of ${wanted} pods available`);
}

async function unhealthyNodes(cluster: Cluster, labelSelector: string): Promise<string[]> {
  const problems = (await cluster.list(NODES, { labelSelector })).items.map(async (node) => {
    const problem = (await explainCordon(cluster, node)) ?? (isNodeReady(node) ? undefined : 'not Ready');
    return problem ? [`node ${node.metadata.name} is ${problem}`] : [];
  });
  return (await Promise.all(problems)).flat();
}

/** The lock is released after its run's namespace has gone, so one that is still there was not cleaned up. */
async function uncleanedRuns(cluster: Cluster, own: string): Promise<string[]> {
  const { items } = await cluster.list(NAMESPACES, {
    labelSelector: selectorOf({ ...MANAGED_BY, [DISRUPTIVE_LABEL]: 'true' }),
  });
  return items
    .filter(({ metadata }) => metadata.name !== own)
    .map(({ metadata }) => `the disruption in namespace ${metadata.name} has not been cleaned up (see seatrial sweep)`);
}

/** Why the cluster should not be disrupted now. `targets` selects the nodes that the scenario may act on. */
export async function healthProblems(
  cluster: Cluster,
  { namespace, targets }: { namespace: string; targets: string | undefined },
): Promise<string[]> {
  const found = await Promise.all([
    uncleanedRuns(cluster, namespace),
    targets ? unhealthyNodes(cluster, targets) : [],
    unavailableAddOns(cluster),
  ]);
  return found.flat();
}
