import * as z from 'zod';
import { MINUTE, SECOND } from '../../base/duration.ts';
import { Unfit } from '../../base/errors.ts';
import { createDocument, readDocument, writeDocument } from '../../store/documents.ts';
import type { Store } from '../../store/store.ts';
import { findCheckpoint } from '../trial/checkpoint.ts';
import type { StepContext } from '../trial/step-context.ts';
import { clusterKey, resultKey, type TrialId } from '../trial/trial.ts';

// A lookout and the disruptions that it watches are separate executions, which speak through the store. Disruptions run
// one at a time, so there is at most one open question. Neither side waits for one that has ended.

type Site = Pick<TrialId, 'runId' | 'cluster'>;

const postingSchema = z.object({ names: z.array(z.string()), at: z.number() });

const questionSchema = z.object({
  ticket: z.string(),
  /** The scenario that asks. */
  by: z.string(),
  /** It has disrupted nothing yet, so whatever came before it must have been recovered from. */
  isFirst: z.boolean(),
});
export type Question = z.infer<typeof questionSchema>;

/** An objection is the last answer, whatever its ticket. */
const answerSchema = z.object({ ticket: z.string(), objection: z.string().optional() });
export type Answer = z.infer<typeof answerSchema>;

/** A live trial saves its checkpoint every minute. */
const SILENT_MS = 10 * MINUTE;
export const LOOKOUT_CHECK_MS = SECOND / 2;
/** A checkpoint holds every watched object, so it is read seldom. */
const CHECKPOINT_CHECK_MS = 30 * SECOND;

const keyOf = (site: Site, name: string): string => `${clusterKey(site)}/lookouts/${name}.json`;

/** Says who will be watching, before anything that has to ask them is started. */
export async function postLookouts(store: Store, site: Site, names: string[], at: number): Promise<void> {
  await createDocument(store, keyOf(site, 'posted'), { names, at });
}

export function postedLookouts({ store, id }: StepContext): Promise<z.infer<typeof postingSchema> | undefined> {
  return readDocument(store, keyOf(id, 'posted'), postingSchema);
}

/** Says that no disruptive scenario is running or will be started. */
export async function endDisruptions(store: Store, site: Site): Promise<void> {
  await createDocument(store, keyOf(site, 'disruptions-over'), {});
}

export async function areDisruptionsOver({ store, id }: StepContext): Promise<boolean> {
  return (await store.get(keyOf(id, 'disruptions-over'))) !== undefined;
}

export function lastQuestion({ store, id }: StepContext): Promise<Question | undefined> {
  return readDocument(store, keyOf(id, 'question'), questionSchema);
}

export function lastAnswer({ store, id }: StepContext, lookout: string): Promise<Answer | undefined> {
  return readDocument(store, keyOf(id, `answers/${lookout}`), answerSchema);
}

export function giveAnswer({ store, id }: StepContext, answer: Answer): Promise<void> {
  return writeDocument(store, keyOf(id, `answers/${id.scenario}`), answer);
}

async function endingOf({ store, id }: StepContext, scenario: string): Promise<string | undefined> {
  const key = resultKey({ ...id, scenario });
  const result = await readDocument(store, key, z.object({ verdict: z.string(), reason: z.string() }));
  return result && (result.reason || `it has ${result.verdict}`);
}

/** Why another scenario of the run is no longer at its steps. It was due to start at `since`. */
export async function whyEnded(ctx: StepContext, scenario: string, since: number): Promise<string | undefined> {
  const ending = await endingOf(ctx, scenario);
  if (ending) return ending;
  const checkpoint = await findCheckpoint(ctx.store, { ...ctx.id, scenario });
  if (checkpoint?.stop || checkpoint?.closed) return checkpoint.stop?.reason ?? 'its steps have ended';
  return ctx.clock.now() - (checkpoint?.savedAt ?? since) > SILENT_MS ? 'it has gone silent' : undefined;
}

/** Returns the lookout's last answer, if that and its being there permit a disruption. */
async function heed(
  ctx: StepContext,
  name: string,
  whyGone: () => Promise<string | undefined>,
): Promise<Answer | undefined> {
  const [answer, gone] = await Promise.all([lastAnswer(ctx, name), whyGone()]);
  if (answer?.objection) throw new Unfit(`${name} stopped further disruption: ${answer.objection}`);
  if (gone) throw new Unfit(`nothing is disrupted while ${name} is not watching: ${gone}`);
  return answer;
}

/** Has each lookout judge all that it has seen up to now, once for this step. Throws Unfit unless all agree to go on. */
export async function askLookouts(ctx: StepContext, { isFirst }: Pick<Question, 'isFirst'>): Promise<void> {
  const posting = await postedLookouts(ctx);
  if (!posting) return;
  const { id, store, clock } = ctx;
  const ticket = `${id.scenario} ${isFirst ? 'begins' : ctx.stepStarted.at}`;
  await writeDocument(store, keyOf(id, 'question'), { ticket, by: id.scenario, isFirst } satisfies Question);
  for (const name of posting.names) {
    let checkedAt = Number.NEGATIVE_INFINITY;
    const whyGone = (): Promise<string | undefined> => {
      if (clock.now() - checkedAt < CHECKPOINT_CHECK_MS) return endingOf(ctx, name);
      checkedAt = clock.now();
      return whyEnded(ctx, name, posting.at);
    };
    const hasAgreed = async (): Promise<boolean> => (await heed(ctx, name, whyGone))?.ticket === ticket;
    if (await hasAgreed()) continue;
    if (isFirst) ctx.say(`waiting for ${name} to agree`);
    await ctx.poll(hasAgreed, { within: Number.POSITIVE_INFINITY, every: LOOKOUT_CHECK_MS });
  }
}

/** For an upgrade, on which a lookout gives its word before it says that it is ready. Throws as `askLookouts` does. */
export async function heedLookouts(ctx: StepContext): Promise<void> {
  const { names = [], at = 0 } = (await postedLookouts(ctx)) ?? {};
  for (const name of names)
    await heed(ctx, name, async () => (name === ctx.id.scenario ? undefined : whyEnded(ctx, name, at)));
}
