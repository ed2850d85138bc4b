import { mkdir, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { messageOf, UsageError } from '../base/errors.ts';
import type { RunResult } from '../engine/result.ts';
import { runKey } from '../engine/trial.ts';
import { junitOf } from '../report/junit.ts';
import type { Store } from '../store/store.ts';
import { type Again, newsOf } from './news.ts';
import { summaryOf } from './summary.ts';
import { coloursFor } from './terminal.ts';

export interface PrintOptions {
  json?: boolean;
  junit?: string;
}

/** Before the run, so that a wrong path does not cost its result. */
export async function prepareOutput({ junit }: PrintOptions): Promise<void> {
  if (junit === undefined) return;
  try {
    await mkdir(dirname(junit), { recursive: true });
    await writeFile(junit, '');
  } catch (error) {
    throw new UsageError(`--junit ${junit} cannot be written: ${messageOf(error)}`);
  }
}

/** A finished run, wherever it ran. */
export async function printRun(store: Store, result: RunResult, options: PrintOptions, again?: Again): Promise<void> {
  if (options.junit !== undefined) await writeFile(options.junit, junitOf(result));
  const prose = options.json ? process.stderr : process.stdout;
  const summary = summaryOf(result, store.locate, coloursFor(prose));
  const news = await newsOf(store, result.runId, again);
  prose.write(`\n${summary}\n${news}${news && '\n'}Results: ${store.locate(runKey(result.runId))}\n`);
  if (options.json) process.stdout.write(`${JSON.stringify(result, undefined, 2)}\n`);
}
