import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { Command, Option } from 'commander';
import pLimit from 'p-limit';
import { systemClock } from '../../base/clock.ts';
import { messageOf, UsageError } from '../../base/errors.ts';
import { oneLine } from '../../base/one-line.ts';
import { plural, unknownChoice } from '../../base/wording.ts';
import type { RunResult } from '../../engine/judging/result.ts';
import type { Catalogue } from '../../engine/trial/scenario.ts';
import { runIdSchema, runReportKey } from '../../engine/trial/trial.ts';
import { historyKeys } from '../../results/history/history-index.ts';
import { HISTORY_PREFIXES, type Origin } from '../../results/history/record-result.ts';
import { readFleet } from '../../results/report/fleet/fleet.ts';
import { fleetPage } from '../../results/report/fleet/page.ts';
import { wholeRunReport } from '../../results/report/publish.ts';
import { runReport } from '../../results/report/run-report.ts';
import { DamagedDocument } from '../../store/documents.ts';
import { keySegment } from '../../store/keys.ts';
import type { Store } from '../../store/store.ts';
import { circumstancesOf } from '../output/result-files.ts';
import { print, printError } from '../output/terminal.ts';
import {
  findRun,
  latestRunId,
  narrowed,
  openStored,
  readRun,
  type StoreOptions,
  withStoreOptions,
} from '../stored-runs.ts';

const HELP = `
Examples:
  seatrial report                                the fleet and its runs, from .seatrial
  seatrial report --store s3://my-bucket/seatrial --out site
  seatrial report 20260302-040000-1a2b3c --cluster staging

The folder opens from disk or from any web server. The store is only read.`;

type ReportOptions = StoreOptions & { out: string; history?: Origin };

interface ReportContext {
  store: Store;
  options: ReportOptions;
  warn(line: string): void;
}

async function save({ options }: ReportContext, key: string, page: string): Promise<string> {
  const path = resolve(options.out, key);
  try {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, page);
  } catch (error) {
    throw new UsageError(`--out ${options.out} cannot be written: ${messageOf(error)}`);
  }
  return path;
}

/** A deployment's history if the store has one, else that of runs from a terminal. */
async function chosenHistories({ store, options: { history, cluster } }: ReportContext): Promise<string[]> {
  const deployed = await historyKeys(store, history ?? 'aws');
  const keys = deployed.length > 0 || history ? deployed : await historyKeys(store, 'terminal');
  if (cluster === undefined || keys.length === 0) return keys;
  const clusterOf = (key: string): string => key.split('/')[1] ?? '';
  const own = keys.filter((key) => clusterOf(key) === keySegment(cluster));
  if (own.length > 0) return own;
  throw new UsageError(unknownChoice('cluster', cluster, [...new Set(keys.map(clusterOf))].map(decodeURIComponent)));
}

async function render({ store, options }: ReportContext, run: RunResult): Promise<string> {
  return runReport(store, narrowed(run, 'cluster', options.cluster), await circumstancesOf(store, run.runId));
}

/** Undefined for a run that has expired or is damaged. A stored page is one read, where rendering it is hundreds. */
async function pageOfRun(context: ReportContext, runId: string): Promise<string | undefined> {
  const { store, options, warn } = context;
  const stored = options.cluster === undefined ? await wholeRunReport(store, runId) : undefined;
  if (stored) return stored;
  const run = await findRun(store, runId).catch((error: unknown) => {
    if (!(error instanceof DamagedDocument)) throw error;
    warn(error.message);
  });
  return run ? render(context, run) : undefined;
}

async function oneRun(context: ReportContext, given: string): Promise<string> {
  const run = await readRun(context.store, given);
  return save(context, runReportKey(run.runId), await render(context, run));
}

async function everything(context: ReportContext): Promise<string[]> {
  const { store, options, warn } = context;
  const fleet = await readFleet(store, await chosenHistories(context));
  for (const damage of fleet.damaged) warn(damage);
  const runIds = fleet.runIds.filter((runId) => runIdSchema.safeParse(runId).success).sort();
  const saved = await pLimit(4).map(runIds, async (runId): Promise<[string, string][]> => {
    const page = await pageOfRun(context, runId);
    if (page !== undefined) await save(context, runReportKey(runId), page);
    return page === undefined ? [] : [[runId, runReportKey(runId)]];
  });
  const links = new Map(saved.flat());
  const newest = [...links.values()].at(-1);
  const latest =
    fleet.rows.length > 0
      ? newest && resolve(options.out, newest)
      : await oneRun(context, await latestRunId(store, systemClock.now()));
  const index = await save(context, 'index.html', fleetPage(fleet, links));
  const missing = runIds.length - links.size;
  return [
    `Fleet report: ${index}`,
    ...(latest ? [`Latest run: ${latest}`] : []),
    ...(missing > 0 ? [`No link for ${plural(missing, 'run')} that the store no longer holds.`] : []),
  ];
}

export function reportCommand(catalogue: Catalogue): Command {
  const history = new Option('--history <origin>', 'deployed or command-line runs (default: aws, if there are any)');
  return withStoreOptions(new Command('report'))
    .description('write the fleet report and the reports of its runs to a folder')
    .argument('[run]', "only this run's report, rendered again")
    .option('--out <folder>', 'where the pages go', 'seatrial-report')
    .addOption(history.choices(Object.keys(HISTORY_PREFIXES)))
    .addHelpText('after', HELP)
    .action(async (run: string | undefined, options: ReportOptions, command: Command) => {
      const { store } = await openStored(options, catalogue);
      const context: ReportContext = { store, options, warn: (line) => printError(command, oneLine(line)) };
      const lines = run === undefined ? await everything(context) : [`Report: ${await oneRun(context, run)}`];
      print(command, lines.join('\n'));
    });
}
