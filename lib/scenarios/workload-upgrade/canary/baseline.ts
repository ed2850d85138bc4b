import * as z from 'zod';
import { scenarioResultSchema } from '../../../engine/judging/result.ts';
import type { StepContext } from '../../../engine/trial/step-context.ts';
import { runKey, trialKey } from '../../../engine/trial/trial.ts';
import type { Versions } from '../../../kubernetes/objects/versions.ts';
import { readDocument, unlessDamaged, writeDocument } from '../../../store/documents.ts';
import { keySegment } from '../../../store/keys.ts';
import { kubeObjectSchema } from '../../../timeline/entries.ts';

const baselineSchema = z.object({
  /** The folder of the trial that took it. */
  trial: z.string(),
  namespace: z.object({ name: z.string(), uid: z.string() }),
  versions: z.custom<Versions>((value) => Array.isArray((value as Versions | undefined)?.nodes)),
  inventory: z.object({ objects: z.array(kubeObjectSchema), altered: z.array(z.string()) }),
});
export type CanaryBaseline = z.infer<typeof baselineSchema>;

const documentSchema = z.object({ baseline: baselineSchema, proposed: baselineSchema.optional() });

/** As with history, a run from a terminal must not use up an upgrade that the deployment has yet to report. */
async function keyOf({ store, id }: StepContext): Promise<string> {
  const plan = await readDocument(store, `${runKey(id.runId)}/plan.json`, z.object({ origin: z.string().optional() }));
  return `canaries/${plan?.origin ?? 'terminal'}/${keySegment(id.cluster)}.json`;
}

/** A proposed baseline counts once its trial has stored a verdict, so a crash or inconclusive run skips no upgrade. */
export async function readBaseline(ctx: StepContext): Promise<CanaryBaseline | undefined> {
  const { baseline, proposed } = (await readDocument(ctx.store, await keyOf(ctx), documentSchema)) ?? {};
  if (!proposed) return baseline;
  const key = `${proposed.trial}/result.json`;
  const result = await readDocument(ctx.store, key, scenarioResultSchema).catch(unlessDamaged);
  return result?.verdict === 'passed' || result?.verdict === 'failed' ? proposed : baseline;
}

/** With `until`, that baseline stays in force until this trial has a verdict. */
export async function writeBaseline(
  ctx: StepContext,
  taken: Omit<CanaryBaseline, 'trial'>,
  until?: CanaryBaseline,
): Promise<void> {
  const next = { ...taken, trial: trialKey(ctx.id) };
  await writeDocument(ctx.store, await keyOf(ctx), until ? { baseline: until, proposed: next } : { baseline: next });
}
