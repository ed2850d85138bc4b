import { mkdir, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Command } from 'commander';
import { systemClock } from '../base/clock.ts';
import { MINUTE } from '../base/duration.ts';
import { messageOf, UsageError } from '../base/errors.ts';
import type { Config } from '../config/config.ts';
import type { Catalogue } from '../engine/scenario.ts';
import { runKey } from '../engine/trial.ts';
import { checkIdentity } from '../guards/identity.ts';
import { junitOf } from '../report/junit.ts';
import { openStore } from '../store/open-store.ts';
import { openConnections } from '../tasks/connections.ts';
import type { Request } from '../tasks/select.ts';
import type { Dependencies } from '../tasks/task.ts';
import { type LocalRun, runLocally } from '../workflow/run-locally.ts';
import { EXIT } from './exit-status.ts';
import { catchInterrupts } from './interrupt.ts';
import { repeatable } from './options.ts';
import { progressView } from './progress.ts';
import { summaryOf } from './summary.ts';
import { coloursFor } from './terminal.ts';

export const DEFAULT_STORE = '.seatrial';
const SLICE_MS = 5 * MINUTE;

export interface OutputOptions {
  store?: string;
  set?: string[];
  json?: boolean;
  junit?: string;
}

export function withOutputOptions(command: Command): Command {
  return command
    .option('--set <scenario.param=value>', 'set a parameter; repeatable', repeatable)
    .option('--store <location>', `where results go: a folder or s3://BUCKET/PREFIX (default: ${DEFAULT_STORE})`)
    .option('--json', 'print only the result, as JSON; progress goes to standard error')
    .option('--junit <file>', 'also write the result as JUnit XML');
}

export interface Job {
  catalogue: Catalogue;
  config: Config;
  request: Request;
  providers: Dependencies['providers'];
  /** What to tell someone who does not wait for clean-up. */
  parting: string;
}

/** Before the run, so that a wrong path does not cost its result. */
async function prepareFile(path: string): Promise<void> {
  try {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, '');
  } catch (error) {
    throw new UsageError(`--junit ${path} cannot be written: ${messageOf(error)}`);
  }
}

/** Runs the fleet's workflow in this process, prints its result, and returns the exit status. */
export async function execute(
  { catalogue, config, request, providers, parting }: Job,
  options: OutputOptions,
): Promise<number> {
  const store = await openStore(options.store ?? config.store ?? DEFAULT_STORE);
  const connections = openConnections(systemClock);
  // A kubeconfig that is missing, broken or for the wrong cluster is bad usage, found before anything runs.
  await Promise.all(
    config.clusters.map((cluster) =>
      connections
        .connect(cluster)
        .then((connection) => checkIdentity(connection, cluster))
        .catch((error: unknown) => {
          if (error instanceof UsageError) throw error;
        }),
    ),
  );
  if (options.junit !== undefined) await prepareFile(options.junit);

  const view = progressView(process.stderr);
  const interrupt = catchInterrupts(view.say, parting);
  const dependencies: Dependencies = {
    ...{ catalogue, config, store, providers },
    clock: systemClock,
    origin: 'terminal',
    connect: connections.connect,
    progress: view.show,
    sliceMs: SLICE_MS,
    interrupt: interrupt.signal,
  };
  let run: LocalRun;
  try {
    run = await runLocally(dependencies, request);
  } finally {
    view.end();
    interrupt.release();
    await connections.close();
  }

  const { result, standing } = run;
  if (options.junit !== undefined) await writeFile(options.junit, junitOf(result));
  const prose = options.json ? process.stderr : process.stdout;
  prose.write(
    `\n${summaryOf(result, store.locate, coloursFor(prose))}\nResults: ${store.locate(runKey(result.runId))}\n`,
  );
  if (options.json) process.stdout.write(`${JSON.stringify(result, undefined, 2)}\n`);
  return EXIT[standing];
}
