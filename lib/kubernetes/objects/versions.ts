import { groupBy } from '../../base/group-by.ts';
import { plural } from '../../base/wording.ts';
import type { Node } from './kinds.ts';
import { isEphemeral, isNodeReady, poolOf } from './node-state.ts';

export interface NodeBuild {
  name: string;
  uid: string;
  pool: string;
  /** A node of another OS or architecture has another image without being an upgrade. */
  platform: string;
  kubelet: string;
  /** With its kernel: some images keep one name from release to release. */
  image: string;
  inService: boolean;
}

/** What an upgrade changes. */
export interface Versions {
  server: string;
  nodes: NodeBuild[];
}

export function versionsOf(server: string, nodes: readonly Node[]): Versions {
  // A Node that something else registered says nothing of itself until its kubelet has reported.
  // Fargate and virtual nodes come and go with their pods, on whatever version is current.
  const reported = nodes.filter((node) => node.status?.nodeInfo?.kubeletVersion && !isEphemeral(node));
  return {
    server,
    nodes: reported.map((node) => ({
      name: node.metadata.name,
      uid: node.metadata.uid,
      pool: poolOf(node),
      platform: `${node.status?.nodeInfo?.operatingSystem}/${node.status?.nodeInfo?.architecture}`,
      kubelet: node.status?.nodeInfo?.kubeletVersion ?? '',
      image: `${node.status?.nodeInfo?.osImage} (${node.status?.nodeInfo?.kernelVersion})`,
      inService: isNodeReady(node) && !node.spec?.unschedulable,
    })),
  };
}

type NodeField = 'kubelet' | 'image';
const LABELS: Record<NodeField, string> = { kubelet: 'kubelet', image: 'OS image' };

/** Each old node that now runs something else, or that left while something new came to its pool. */
function nodeChanges(before: Versions, now: Versions, part: NodeField): string[] {
  const present = new Map(now.nodes.map((node) => [node.uid, node]));
  const known = new Set(before.nodes.map(({ uid }) => uid));
  const oldPools = new Set(before.nodes.map(({ pool }) => pool));
  const livePools = new Set(now.nodes.map(({ pool }) => pool));
  const joined = now.nodes.filter(({ uid }) => !known.has(uid));
  const inOldPool = new Set(before.nodes.map((node) => `${node.pool} ${node[part]}`));
  const stillThere = new Set(now.nodes.map((node) => `${node.pool} ${node[part]}`));

  function successorOf(old: NodeBuild): NodeBuild | undefined {
    // A new pool beside the old ones is growth. It is a replacement once an old pool is empty.
    const candidates = joined.filter(({ pool }) => (livePools.has(old.pool) ? pool === old.pool : !oldPools.has(pool)));
    const isGone = !stillThere.has(`${old.pool} ${old[part]}`);
    return candidates.find(
      (candidate) =>
        candidate.platform === old.platform && (isGone || !inOldPool.has(`${candidate.pool} ${candidate[part]}`)),
    );
  }

  const changes = before.nodes.flatMap((old) => {
    const next = present.get(old.uid) ?? successorOf(old);
    return next && next[part] !== old[part] ? `${LABELS[part]} ${old[part]} -> ${next[part]}` : [];
  });
  return [...groupBy(changes, (change) => change)].map(([change, all]) => `${change} on ${plural(all.length, 'node')}`);
}

/** Up or down: a rollback is a change too. Nodes that merely join or leave are none. */
export function versionChanges(before: Versions, now: Versions): string[] {
  const server = before.server === now.server ? [] : [`server ${before.server} -> ${now.server}`];
  return [...server, ...nodeChanges(before, now, 'kubelet'), ...nodeChanges(before, now, 'image')];
}

/** The nodes that were in service before, and are now cordoned or not Ready. */
export function nodesInTransit(before: Versions, now: Versions): string[] {
  const served = new Set(before.nodes.filter(({ inService }) => inService).map(({ uid }) => uid));
  return now.nodes.filter(({ uid, inService }) => served.has(uid) && !inService).map(({ name }) => name);
}
