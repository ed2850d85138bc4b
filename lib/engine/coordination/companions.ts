import { formatDuration, SECOND } from '../../base/duration.ts';
import { Trouble } from '../../base/errors.ts';
import { some } from '../../base/wording.ts';
import { createDocument } from '../../store/documents.ts';
import type { StepContext } from '../trial/step-context.ts';
import { clusterKey } from '../trial/trial.ts';
import { whyEnded } from './lookouts.ts';

const readyKey = ({ id }: StepContext, scenario: string): string =>
  `${clusterKey(id)}/observers/ready/${scenario}.json`;
const doneKey = ({ id }: StepContext): string => `${clusterKey(id)}/observers/done.json`;

async function hasEnded(ctx: StepContext, scenario: string): Promise<boolean> {
  return scenario !== ctx.id.scenario && (await whyEnded(ctx, scenario, ctx.stepStarted.at)) !== undefined;
}

/** Waits until each of these observers is ready or has ended. Returns those that are ready. */
export async function awaitCompanions(ctx: StepContext, names: readonly string[], within: number): Promise<string[]> {
  const awaited = new Set(names);
  const ready: string[] = [];
  const allThere = async (): Promise<boolean> => {
    for (const scenario of awaited) {
      if (await ctx.store.get(readyKey(ctx, scenario))) ready.push(scenario);
      if (ready.includes(scenario) || (await hasEnded(ctx, scenario))) awaited.delete(scenario);
    }
    return awaited.size === 0;
  };
  if (await ctx.poll(allThere, { within, every: SECOND })) return ready;
  throw new Trouble(`${some([...awaited])} was not ready for the upgrade after ${formatDuration(within)}`);
}

export async function markReady(ctx: StepContext): Promise<void> {
  await createDocument(ctx.store, readyKey(ctx, ctx.id.scenario), { at: ctx.clock.now() });
}

/** Marks this observer ready, and waits until each of the others is ready too or has ended. */
export async function meetCompanions(ctx: StepContext, within: number): Promise<void> {
  await markReady(ctx);
  await awaitCompanions(ctx, ctx.companions, within);
}

/** The first observer that is ready and alive acts for all, so that they do not compete for the disruption lock. */
export async function leads(ctx: StepContext): Promise<boolean> {
  for (const scenario of ctx.companions) {
    if (scenario === ctx.id.scenario) break;
    if ((await ctx.store.get(readyKey(ctx, scenario))) && !(await hasEnded(ctx, scenario))) return false;
  }
  return true;
}

/** The first observer to see the disruption over says what it was. */
export async function markDone(ctx: StepContext, changes: string[]): Promise<void> {
  await createDocument(ctx.store, doneKey(ctx), { by: ctx.id.scenario, at: ctx.clock.now(), changes });
}
