import { Trouble } from '../base/errors.ts';
import { NODES } from '../objects/kinds.ts';
import { CORDONED_BY } from '../objects/ownership.ts';
import type { Target } from '../objects/target.ts';
import { wasRefused } from './answers.ts';
import type { Cluster } from './client.ts';

const MAX_RACES = 20;

/** Reads the node and patches it as read, again if it changed in between. `decide` gives no patch to leave it be. */
async function updateNode(
  cluster: Cluster,
  target: Target,
  decide: (state: {
    cordoned: boolean;
    by: string | undefined;
  }) => { cordoned: true | null; by: string | null } | undefined,
): Promise<void> {
  for (let race = 1; ; race++) {
    const node = await cluster.get(NODES, target);
    if (node?.metadata.uid !== target.uid) return;
    const { resourceVersion, annotations } = node.metadata;
    const next = decide({ cordoned: node.spec?.unschedulable === true, by: annotations?.[CORDONED_BY] });
    if (!next) return;
    try {
      const metadata = { resourceVersion, annotations: { [CORDONED_BY]: next.by } };
      await cluster.patch(NODES, target, { metadata, spec: { unschedulable: next.cordoned } });
      return;
    } catch (error) {
      if (race === MAX_RACES || !wasRefused(error, 404, 409)) throw error;
    }
  }
}

/** The cordon and its undo, which names the run's namespace, are one write. A node that is gone needs neither. */
export function cordon(cluster: Cluster, node: Target, namespace: string): Promise<void> {
  return updateNode(cluster, node, ({ cordoned, by }) => {
    if (cordoned && by !== namespace) throw new Trouble(`node ${node.name} was cordoned by someone else`);
    return cordoned ? undefined : { cordoned: true, by: namespace };
  });
}

/** Lifts only a cordon that this run set. */
export function uncordon(cluster: Cluster, node: Target, namespace: string): Promise<void> {
  return updateNode(cluster, node, ({ by }) => (by === namespace ? { cordoned: null, by: null } : undefined));
}
