import { SECOND } from '../../base/duration.ts';
import type { StepContext } from '../../engine/trial/step-context.ts';
import { uncordon } from '../../kubernetes/client/cordons.ts';
import { NODES } from '../../kubernetes/objects/kinds.ts';
import { CORDONED_BY } from '../../kubernetes/objects/ownership.ts';
import type { Target } from '../../kubernetes/objects/target.ts';
import { markOf } from '../../timeline/entries.ts';
import { awaitDisplaced, type RecoveryLimits } from './displaced.ts';
import { BEFORE_DRAIN, type Displaced, NODES_AWAITED } from './record.ts';

const RECOVERED = markOf('others-recovered');
const LOOK_AGAIN_MS = 2 * SECOND;

/** After the uncordon, since a displaced pod may fit nowhere else. Returns the workloads that are still worse off. */
export async function awaitOthers(
  ctx: StepContext,
  { recovery, settle }: RecoveryLimits,
  others = ctx.recall(BEFORE_DRAIN).value,
): Promise<string[]> {
  if (ctx.marked(RECOVERED)) return [];
  const since = await ctx.remember(NODES_AWAITED, () => undefined);
  const lacking = await awaitDisplaced(ctx, others, { since, within: recovery, every: LOOK_AGAIN_MS, settle });
  if (lacking.length === 0) await ctx.remember(RECOVERED, () => undefined);
  return lacking;
}

/** Lifts the cordon and waits for the displaced workloads. Returns what is still not as it was. */
export async function healDrain(
  ctx: StepContext,
  node: Target,
  others: Displaced[],
  limits: RecoveryLimits,
): Promise<string[]> {
  await uncordon(ctx.cluster, node, ctx.namespace);
  const isCordoned = (await ctx.cluster.get(NODES, node))?.metadata.annotations?.[CORDONED_BY] === ctx.namespace;
  return [...(isCordoned ? [`node ${node.name} is still cordoned`] : []), ...(await awaitOthers(ctx, limits, others))];
}
