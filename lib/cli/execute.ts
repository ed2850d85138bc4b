import type { Command } from 'commander';
import { systemClock } from '../base/clock.ts';
import { UsageError } from '../base/errors.ts';
import type { Config } from '../config/config.ts';
import type { RunResult } from '../engine/result.ts';
import type { Catalogue } from '../engine/scenario.ts';
import { checkIdentity } from '../guards/identity.ts';
import { openStore } from '../store/open-store.ts';
import { openConnections } from '../tasks/connections.ts';
import type { Request } from '../tasks/select.ts';
import { type Dependencies, SLICE_MS } from '../tasks/task.ts';
import { type LocalOptions, type LocalRun, runLocally } from '../workflow/run-locally.ts';
import { EXIT } from './exit-status.ts';
import { catchInterrupts } from './interrupt.ts';
import type { Again } from './news.ts';
import { repeatable } from './options.ts';
import { type PrintOptions, printRun } from './print-run.ts';
import { progressView } from './progress.ts';
import { prepareFiles, withFileOptions } from './result-files.ts';
import { oneLine } from './terminal.ts';

export const DEFAULT_STORE = '.seatrial';

export interface OutputOptions extends PrintOptions {
  store?: string;
  set?: string[];
}

export function withOutputOptions(command: Command): Command {
  return withFileOptions(command)
    .option('--set <scenario.param=value>', 'set a parameter; repeatable', repeatable)
    .option('--store <location>', `where results go: a folder or s3://BUCKET/PREFIX (default: ${DEFAULT_STORE})`)
    .option('--json', 'print only the result, as JSON; progress goes to standard error');
}

export interface Job {
  catalogue: Catalogue;
  config: Config;
  request: Request;
  providers: Dependencies['providers'];
  around?: LocalOptions['around'];
  /** Runs first, on the same store, and prints no result. */
  prelude?: ((dependencies: Dependencies) => Promise<unknown>) | undefined;
  /** Lines to follow the summary. */
  remarks?(result: RunResult): string[];
  /** What to tell someone who does not wait for clean-up. */
  parting: string;
  again: Again;
}

/** Runs the fleet's workflow in this process, prints its result, and returns the exit status. */
export async function execute(
  { catalogue, config, request, providers, around, prelude, remarks, parting, again }: Job,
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
  await prepareFiles(options);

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
    await prelude?.(dependencies);
    run = await runLocally(dependencies, request, { around });
  } finally {
    view.end();
    interrupt.release();
    await connections.close();
  }

  await printRun(store, run.result, options, again);
  for (const problem of run.unreported) view.say(`seatrial: ${oneLine(problem)}`);
  for (const remark of remarks?.(run.result) ?? []) view.say(oneLine(remark));
  return EXIT[run.standing];
}
