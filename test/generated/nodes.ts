import { poolOf } from './manifests.ts';

const UNREACHABLE = ['NoSchedule', 'NoExecute'].map((effect) => ({ key: 'node.kubernetes.io/unreachable', effect }));

/** The simulated nodes. A workload that loses nodes has one for each pod, so that it loses them alone. */
export function nodesOf(api) {
  let count = 0;
  const named = (name) => api.all('Node').find(({ metadata }) => metadata.name === name);
  const statusOf = (status, reason) => ({
    nodeInfo: { kubeletVersion: 'v1.34.3' },
    conditions: [{ type: 'Ready', status, reason, lastTransitionTime: api.timestamp() }],
  });

  function add(labels = {}) {
    const metadata = { name: `node-${++count}`, labels };
    api.create({ apiVersion: 'v1', kind: 'Node', metadata, spec: {}, status: statusOf('True', 'KubeletReady') });
    return metadata.name;
  }

  const shared = [add(), add()];
  return {
    pick: (isDedicated, random) => (isDedicated ? add() : random.pick(shared)),
    exists: (name) => named(name) !== undefined,
    erase: (name) => named(name) && api.erase(named(name)),
    setReady(name, isReady) {
      const node = named(name);
      if (!node || (node.status.conditions[0].status === 'True') === isReady) return;
      api.update(node, () =>
        isReady
          ? { spec: {}, status: statusOf('True', 'KubeletReady') }
          : { spec: { taints: UNREACHABLE }, status: statusOf('Unknown', 'NodeStatusUnknown') },
      );
    },
    /** Returns the names of the nodes that it took out of the pool. */
    resizePool(workload, size, removesNodes) {
      const pool = poolOf(workload);
      const members = api.all('Node').filter(({ metadata }) => metadata.labels[pool]);
      for (let index = members.length; index < size; index++) add({ [pool]: 'true' });
      return members.slice(size).map((node) => {
        if (removesNodes) api.erase(node);
        else api.patch(node, { metadata: { labels: { [pool]: null } } });
        return node.metadata.name;
      });
    },
  };
}
