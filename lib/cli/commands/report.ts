import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { Command, Option } from 'commander';
import pLimit from 'p-limit';
import { systemClock } from '../../base/clock.ts';
import { messageOf, UsageError } from '../../base/errors.ts';
import { oneLine } from '../../base/one-line.ts';
import { plural, unknownChoice } from '../../base/wording.ts';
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

interface Site {
  store: Store;
  options: ReportOptions;
  warn(line: string): void;
}

async function save({ options }: Site, key: string, page: string): Promise<string> {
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
async function chosenHistories({ store, options: { history, cluster } }: Site): Promise<string[]> {
  const deployed = await historyKeys(store, history ?? 'aws');
  const keys = deployed.length > 0 || history ? deployed : await historyKeys(store, 'terminal');
  if (cluster === undefined || keys.length === 0) return keys;
  const clusterOf = (key: string): string => key.split('/')[1] ?? '';
  const own = keys.filter((key) => clusterOf(key) === keySegment(cluster));
  if (own.length > 0) return own;
  throw new UsageError(unknownChoice('cluster', cluster, [...new Set(keys.map(clusterOf))].map(decodeURIComponent)));
}

/** Undefined for a run that has expired or is damaged. A stored page is one read, where making it is hundreds. */
async function pageOfRun({ store, options: { cluster }, warn }: Site, runId: string): Promise<string | undefined> {
  const stored = cluster === undefined ? await wholeRunReport(store, runId) : undefined;
  if (stored) return stored;
  const run = await findRun(store, runId).catch((error: unknown) => {
    if (!(error instanceof DamagedDocument)) throw error;
    warn(error.message);
  });
  return run ? runReport(store, narrowed(run, 'cluster', cluster), await circumstancesOf(store, runId)) : undefined;
}

async function oneRun(site: Site, given: string): Promise<string> {
  const run = narrowed(await readRun(site.store, given), 'cluster', site.options.cluster);
  return save(
    site,
    runReportKey(run.runId),
    await runReport(site.store, run, await circumstancesOf(site.store, run.runId)),
  );
}

async function everything(site: Site): Promise<string[]> {
  const { store, options, warn } = site;
  const fleet = await readFleet(store, await chosenHistories(site));
  for (const damage of fleet.damaged) warn(damage);
  const runIds = fleet.runIds.filter((runId) => runIdSchema.safeParse(runId).success).sort();
  const saved = await pLimit(4).map(runIds, async (runId): Promise<[string, string][]> => {
    const page = await pageOfRun(site, runId);
    if (page !== undefined) await save(site, runReportKey(runId), page);
    return page === undefined ? [] : [[runId, runReportKey(runId)]];
  });
  const links = new Map(saved.flat());
  const newest = [...links.values()].at(-1);
  const latest =
    fleet.rows.length > 0
      ? newest && resolve(options.out, newest)
      : await oneRun(site, await latestRunId(store, systemClock.now()));
  const index = await save(site, 'index.html', fleetPage(fleet, links));
  const missing = runIds.length - links.size;
  return [
    `Fleet report: ${index}`,
    ...(latest ? [`Latest run: ${latest}`] : []),
    ...(missing > 0 ? [`No link for ${plural(missing, 'run')} that the store no longer holds.`] : []),
  ];
}

export function reportCommand(catalogue: Catalogue): Command {
  const history = new Option(
    '--history <origin>',
    "a deployment's runs or those from a terminal (default: aws, if there are any)",
  );
  return withStoreOptions(new Command('report'))
    .description('write the fleet report and the reports of its runs to a folder')
    .argument('[run]', "only this run's report, made anew")
    .option('--out <folder>', 'where the pages go', 'seatrial-report')
    .addOption(history.choices(Object.keys(HISTORY_PREFIXES)))
    .addHelpText('after', HELP)
    .action(async (run: string | undefined, options: ReportOptions, command: Command) => {
      const { writeOut, writeErr } = command.configureOutput();
      const { store } = await openStored(options, catalogue);
      const site: Site = { store, options, warn: (line) => writeErr?.(`${oneLine(line)}\n`) };
      const lines = run === undefined ? await everything(site) : [`Report: ${await oneRun(site, run)}`];
      writeOut?.(`${lines.join('\n')}\n`);
    });
}
