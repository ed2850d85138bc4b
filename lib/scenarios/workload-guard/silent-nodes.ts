import { SECOND } from '../../base/duration.ts';
import { NODE_LEASE_NAMESPACE, termOf } from '../../engine/judging/node-record.ts';
import type { StepContext, WaitOptions } from '../../engine/trial/step-context.ts';
import { LEASES, type Lease, type Pod } from '../../kubernetes/objects/kinds.ts';
import { isHealthy } from '../../kubernetes/objects/pod-state.ts';

/** A kubelet renews four times in a term, so this is half an interval late. */
const OVERDUE_SHARE = 3 / 8;

const renewalOf = ({ metadata, spec }: Lease): string => `${metadata.name} ${spec?.renewTime}`;

/**
 * A dead node's pods stay Ready for most of a minute. Waits until each node with an overdue Lease has renewed it, as one
 * with a slow clock will, or has no Ready pod left. Returns the nodes that have done neither.
 */
export async function awaitSilentNodes(ctx: StepContext, podsNow: () => Pod[], wait: WaitOptions): Promise<string[]> {
  const list = async (): Promise<Lease[]> =>
    (await ctx.cluster.list(LEASES, { namespace: NODE_LEASE_NAMESPACE })).items;
  const withPods = (leases: Lease[]): Lease[] => {
    const nodes = new Set(podsNow().flatMap((pod) => (isHealthy(pod) ? pod.spec?.nodeName : [])));
    return leases.filter(({ metadata }) => nodes.has(metadata.name));
  };
  let silent = withPods(await list()).filter(
    (lease) => ctx.cluster.serverNow() - Date.parse(lease.spec?.renewTime ?? '') > termOf(lease) * OVERDUE_SHARE,
  );
  const overdue = new Set(silent.map(renewalOf));
  const haveRenewed = async (): Promise<boolean> => {
    silent = withPods(await list()).filter((lease) => overdue.has(renewalOf(lease)));
    return silent.length === 0;
  };
  if (silent.length > 0) await ctx.poll(haveRenewed, { ...wait, every: 2 * SECOND });
  return silent.map(({ metadata }) => metadata.name);
}
