import { formatDuration } from '../../base/duration.ts';
import { Trouble } from '../../base/errors.ts';
import { OUR_BUDGETS } from '../../engine/judging/eviction-record.ts';
import type { StepContext } from '../../engine/trial/step-context.ts';
import { BUDGET_PATIENCE_MS, CHECK_DISRUPTION_CONTROLLER } from '../../kit/evictions/steps.ts';
import { wasRefused } from '../../kubernetes/client/answers.ts';
import { BUDGETS, type Budget } from '../../kubernetes/objects/kinds.ts';
import { ROLE_LABEL } from '../../kubernetes/objects/ownership.ts';
import { isAsPlanned, type SpentBudget } from './invariants.ts';

export function createBudget(ctx: StepContext, { name, roles, minAvailable, policy }: SpentBudget): Promise<Budget> {
  const selector = { matchExpressions: [{ key: ROLE_LABEL, operator: 'In', values: roles }] };
  return ctx.create(BUDGETS, {
    metadata: { name },
    spec: { minAvailable, selector, unhealthyPodEvictionPolicy: policy },
  });
}

/** Creates the budget if it can, and tells whether its policy was kept. A server without them drops or refuses the field. */
export async function keepsPolicy(ctx: StepContext, plan: SpentBudget): Promise<boolean> {
  try {
    return (await createBudget(ctx, plan)).spec?.unhealthyPodEvictionPolicy !== undefined;
  } catch (error) {
    if (wasRefused(error, 400) && /unknown field.*unhealthyPodEvictionPolicy/.test(error.message)) return false;
    throw error;
  }
}

/** Waits until the disruption controller has counted each budget's pods. */
export async function awaitSpent(ctx: StepContext, plans: readonly SpentBudget[]): Promise<void> {
  await ctx.watch(OUR_BUDGETS);
  const budgetOf = ({ name }: SpentBudget): Budget | undefined =>
    ctx.objects(OUR_BUDGETS).find(({ metadata }) => metadata.name === name);
  const isUncounted = (plan: SpentBudget): boolean => {
    const budget = budgetOf(plan);
    return !budget || !isAsPlanned(budget, plan);
  };
  await ctx.until(() => !plans.some(isUncounted), { within: BUDGET_PATIENCE_MS });
  const late = plans.find(isUncounted);
  if (!late) return;
  const { currentHealthy = 0, desiredHealthy = 0 } = budgetOf(late)?.status ?? {};
  throw new Trouble(
    `the budget ${late.name} showed ${currentHealthy} healthy of ${desiredHealthy} needed after ${formatDuration(BUDGET_PATIENCE_MS)}, not ${late.healthy} of ${late.minAvailable}`,
    CHECK_DISRUPTION_CONTROLLER,
  );
}
