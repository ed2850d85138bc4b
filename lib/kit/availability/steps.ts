import type { StepContext } from '../../engine/trial/step-context.ts';
import type { Target } from '../../kubernetes/objects/target.ts';
import type { Mark } from '../../timeline/entries.ts';
import { CREATION_FAILURES } from '../pods/setup-problems.ts';
import { awaitPods, creationFailure } from '../pods/steps.ts';
import { areAllReady, podsOf, type Replicas } from './replicas.ts';

export async function awaitReady(
  ctx: StepContext,
  mark: Mark<Target[]>,
  wanted: Replicas & { within: number },
): Promise<void> {
  const { count, within } = wanted;
  await ctx.remember(mark, () => awaitPods(ctx, { pods: () => podsOf(ctx, wanted), count, within }));
}

export async function awaitRecovery(
  ctx: StepContext,
  replicas: Replicas,
  { after, within }: { after: Mark; within: number },
): Promise<void> {
  await ctx.sync();
  if (await ctx.until(() => areAllReady(ctx, replicas), { since: ctx.recall(after), within })) return;
  await ctx.read(CREATION_FAILURES, 'pods', async () => (await creationFailure(ctx)) ?? null);
}
