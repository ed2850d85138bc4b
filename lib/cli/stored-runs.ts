import type { Command } from 'commander';
import { DAY } from '../base/duration.ts';
import { UsageError } from '../base/errors.ts';
import { unknownChoice } from '../base/wording.ts';
import type { Config } from '../config/config.ts';
import { foldVerdicts, type RunResult, runResultSchema } from '../engine/judging/result.ts';
import type { Catalogue } from '../engine/trial/scenario.ts';
import { runIdSchema, runKey } from '../engine/trial/trial.ts';
import { runResultKey } from '../run/conclude/results.ts';
import { readDocument } from '../store/documents.ts';
import type { Store } from '../store/store.ts';
import { configIfAny } from './options/cluster.ts';
import { FLAGS } from './options/flags.ts';
import { chosenStore } from './options/store.ts';

const RECENT_DAYS = 8;

export interface StoreOptions {
  store?: string;
  config?: string;
  cluster?: string;
}

export function withStoreOptions(command: Command): Command {
  return command
    .option(...FLAGS.store)
    .option(...FLAGS.config)
    .option('--cluster <name>', 'only this cluster');
}

export async function openStored(
  options: StoreOptions,
  catalogue: Catalogue,
): Promise<{ store: Store; config: Config | undefined }> {
  const config = await configIfAny(options, catalogue);
  return { config, store: await chosenStore(options.store, config) };
}

/** Lists recent days first: listing all the runs of a fleet takes long. */
export async function latestRunId(store: Store, now: number): Promise<string> {
  const days = Array.from({ length: RECENT_DAYS }, (_, ago) =>
    new Date(now - ago * DAY).toISOString().slice(0, 10).replaceAll('-', ''),
  );
  for (const start of [...days, '']) {
    const keys = await store.list(runKey(start));
    const runId = keys.findLast((key) => key === runResultKey(key.split('/')[1] ?? ''))?.split('/')[1];
    if (runId) return runId;
  }
  throw new UsageError(`there is no finished run in ${store.locate('')}. Name another store with --store`);
}

export function findRun(store: Store, runId: string): Promise<RunResult | undefined> {
  return readDocument(store, runResultKey(runId), runResultSchema);
}

/** `given` is a run's ID, or a path or address that holds one, as the command line and alerts print them. */
export async function readRun(store: Store, given: string): Promise<RunResult> {
  const runId = given
    .split(/[/\\]/)
    .findLast((part) => runIdSchema.safeParse(part.trim()).success)
    ?.trim();
  if (!runId) throw new UsageError(`${JSON.stringify(given)} is not a run ID, which looks like 20260302-040000-1a2b3c`);
  const run = await findRun(store, runId);
  if (run) return run;
  const hasBegun = (await store.list(`${runKey(runId)}/plan`)).length > 0;
  throw new UsageError(
    hasBegun
      ? `run ${runId} has no result yet. If it has died, seatrial sweep stores one`
      : `there is no run ${runId} in ${store.locate('')}. Name another store with --store`,
  );
}

/** The run with only the results that have this cluster or scenario. */
export function narrowed(run: RunResult, field: 'cluster' | 'scenario', name: string | undefined): RunResult {
  if (name === undefined) return run;
  const results = run.results.filter((result) => result[field] === name);
  const present = [...new Set(run.results.map((result) => result[field]))];
  if (results.length === 0) throw new UsageError(`run ${run.runId}: ${unknownChoice(field, name, present)}`);
  return { ...run, results, verdict: foldVerdicts(results.map(({ verdict }) => verdict)) };
}
