import * as z from 'zod';
import { digest } from '../../base/digest.ts';
import { UsageError } from '../../base/errors.ts';
import { paramsSchema } from '../../config/schemas/params.ts';
import { runIdSchema, runKey } from '../../engine/trial/trial.ts';
import { createDocument, readDocument, writeDocument } from '../../store/documents.ts';
import type { Store } from '../../store/store.ts';
import type { Selection } from './select.ts';

/** The parts of the context object that a planning state passes on. */
export const executionSchema = z.object({ id: z.string(), startTime: z.string(), machine: z.string() });
export type Execution = z.infer<typeof executionSchema>;

const planSchema = z.object({
  runId: runIdSchema,
  executionId: z.string(),
  startedAt: z.string(),
  scheduledTime: z.string().optional(),
  /** Where it was started, which need not be where it is concluded. */
  origin: z.enum(['terminal', 'aws']).optional(),
  clusters: z.array(
    z.object({ name: z.string(), scenarios: z.array(z.string()), notDue: z.array(z.string()).optional() }),
  ),
  params: paramsSchema,
  named: z.boolean(),
  asScheduled: z.boolean().optional(),
});
export type RunPlan = z.infer<typeof planSchema>;

const planKey = (runId: string): string => `${runKey(runId)}/plan.json`;

/** One key for each run that a sweep has not yet seen concluded, so that finding dead runs lists no history. */
const OPEN_RUNS = 'open-runs/';

export async function openRuns(store: Store): Promise<string[]> {
  return (await store.list(OPEN_RUNS)).map((key) => key.slice(OPEN_RUNS.length));
}

export function closeRun(store: Store, runId: string): Promise<void> {
  return store.delete(OPEN_RUNS + runId);
}

/** Sorts by time. A retried state gets the same ID, and so does a second delivery of one schedule to one machine. */
export function runIdOf(execution: Execution, scheduledTime?: string): string {
  const time = new Date(scheduledTime ?? execution.startTime).toISOString();
  const stamp = time.slice(0, 19).replace(/[-:]/g, '').replace('T', '-');
  return `${stamp}-${digest([scheduledTime ? execution.machine : execution.id], 6)}`;
}

export async function readPlan(store: Store, runId: string): Promise<RunPlan> {
  const plan = await readDocument(store, planKey(runId), planSchema);
  if (!plan) throw new UsageError(`there is no run ${runId} in ${store.locate('runs')}`);
  return plan;
}

const lastRead = new WeakMap<Store, RunPlan>();

/** As `readPlan`, for the tasks that every cluster runs. A plan names them all, and never changes. */
export async function recallPlan(store: Store, runId: string): Promise<RunPlan> {
  const last = lastRead.get(store);
  const plan = last?.runId === runId ? last : await readPlan(store, runId);
  lastRead.set(store, plan);
  return plan;
}

/** Stores the plan, unless the run has one. Returns the one that counts, which may be another execution's. */
export async function claimPlan(
  store: Store,
  execution: Execution,
  selection: Selection,
  scheduledTime?: string,
): Promise<RunPlan> {
  const runId = runIdOf(execution, scheduledTime);
  const plan = { runId, executionId: execution.id, startedAt: execution.startTime, scheduledTime, ...selection };
  const claimed = (await createDocument(store, planKey(runId), plan)) ? plan : await readPlan(store, runId);
  if (claimed.executionId === execution.id) await writeDocument(store, OPEN_RUNS + runId, {});
  return claimed;
}

/** Started by the schedule, or by someone who repeats such a run. */
export function isScheduled({ scheduledTime, asScheduled = false }: RunPlan): boolean {
  return scheduledTime !== undefined || asScheduled;
}

export function plannedOn(plan: RunPlan, cluster: string): string[] {
  return plan.clusters.find(({ name }) => name === cluster)?.scenarios ?? [];
}
