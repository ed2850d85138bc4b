import * as z from 'zod';
import { formatDuration } from '../../base/duration.ts';
import { messageOf, Trouble } from '../../base/errors.ts';
import { forgetHooks, recordHook } from '../../engine/coordination/leases.ts';
import type { Errand, HookWork, Outcome } from '../../engine/providers.ts';
import type { Patience, StepContext } from '../../engine/trial/step-context.ts';
import { clusterKey, trialKey } from '../../engine/trial/trial.ts';
import { createDocument, readDocument, writeDocument } from '../../store/documents.ts';

/** Something done to a machine or a cluster that must never be done twice. */
export interface Deed {
  /** Part of a store key. */
  name: string;
  /** Done once for all the scenarios of the run on this cluster. */
  shared?: boolean;
}

export type DeedState = Outcome | { state: 'not-started' | 'running' };

const recordSchema = z.discriminatedUnion('state', [
  z.object({ state: z.literal('started') }),
  z.object({ state: z.literal('succeeded') }),
  z.object({ state: z.literal('failed'), why: z.string(), remedy: z.string().optional() }),
  z.object({ state: z.literal('unanswered'), why: z.string() }),
]);

const CHECK_EVERY_MS = 250;

/** The deeds that this process is doing. They belong to no invocation, so a long one outlives its hand-offs. */
const underWay = new Set<string>();

const keyOf = ({ id }: StepContext, { name, shared }: Deed): string =>
  `${shared ? clusterKey(id) : trialKey(id)}/deeds/${name}.json`;

function failure(error: unknown): Outcome {
  return { state: 'failed', why: messageOf(error), remedy: error instanceof Trouble ? error.remedy : undefined };
}

async function recordOnLock({ cluster, namespace, id }: StepContext, work: HookWork): ReturnType<Errand['begin']> {
  const record = { by: namespace, runId: id.runId, startedAt: new Date(cluster.serverNow()).toISOString(), work };
  if (work.hook === 'restore-node') {
    // A machine must come back even when the lock is lost, or the API server is away.
    await recordHook(cluster, record, { asHolder: false }).catch(() => undefined);
  } else if (!(await recordHook(cluster, record, { asHolder: true }))) {
    throw new Trouble(`the ${work.hook} hook was not started, since the run no longer holds the disruption lock`);
  }
  // If the record stays, clean-up or the next run finds that the hook has ended.
  return { ended: () => forgetHooks(cluster, [record]).catch(() => undefined) };
}

export function errandOf(ctx: StepContext, node?: string): Errand {
  const { id, say } = ctx;
  return { runId: id.runId, cluster: id.cluster, node, say, begin: (work) => recordOnLock(ctx, work) };
}

/** Sets the deed going, unless an earlier try or another scenario has stored the intent to. Does not wait for it. */
export async function startDeed(ctx: StepContext, deed: Deed, act: () => Promise<Outcome>): Promise<void> {
  const key = keyOf(ctx, deed);
  if (await ctx.once(deed.name, { shared: deed.shared ?? false })) {
    underWay.add(key);
    void Promise.resolve()
      .then(act)
      .catch(failure)
      .then((outcome) => writeDocument(ctx.store, key, outcome))
      // An outcome that cannot be stored reads as a lost answer.
      .catch(() => undefined)
      .finally(() => underWay.delete(key));
  }
  await createDocument(ctx.store, key, { state: 'started' });
}

export async function deedState(ctx: StepContext, deed: Deed): Promise<DeedState> {
  const key = keyOf(ctx, deed);
  if (underWay.has(key)) return { state: 'running' };
  const record = await readDocument(ctx.store, key, recordSchema);
  if (underWay.has(key)) return { state: 'running' };
  if (record?.state !== 'started') return record ?? { state: 'not-started' };
  return { state: 'unanswered', why: `the answer to ${deed.name} did not reach this invocation` };
}

/** The deed's state once it is no longer running here, or when the time is up. */
export async function awaitDeed(ctx: StepContext, deed: Deed, patience: Patience): Promise<DeedState> {
  await ctx.poll(async () => !underWay.has(keyOf(ctx, deed)), { ...patience, every: CHECK_EVERY_MS });
  return deedState(ctx, deed);
}

/** Does it at most once, and throws a Trouble if it fails or overruns. The caller then looks for the effect. */
export async function doOnce(
  ctx: StepContext,
  deed: Deed,
  act: () => Promise<Outcome>,
  patience: Patience,
): Promise<void> {
  await startDeed(ctx, deed, act);
  const ended = await awaitDeed(ctx, deed, patience);
  if (ended.state === 'failed') throw new Trouble(ended.why, ended);
  if (ended.state === 'unanswered') ctx.note(`Not repeated, and judged by its effect: ${ended.why}`);
  if (ended.state === 'running') {
    throw new Trouble(`${deed.name} had not ended after ${formatDuration(patience.within)}, and was left running`);
  }
}
