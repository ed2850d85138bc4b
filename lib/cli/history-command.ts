import { Command } from 'commander';
import { oneLine } from '../alerts/text.ts';
import { UsageError } from '../base/errors.ts';
import { unknownChoice } from '../base/wording.ts';
import { dayOf } from '../history/entries.ts';
import type { Entry, History, OpenProblem } from '../history/history-format.ts';
import { readHistories } from '../history/read-histories.ts';
import { wasJudged } from '../history/reruns.ts';
import { FORMAT_VERSION } from '../store/documents.ts';
import { openStore } from '../store/open-store.ts';

const RUNS_SHOWN = 30;
const MARKS = { passed: '.', failed: 'F', inconclusive: '?', skipped: '-' };
const LEGEND = 'Oldest first: . passed  ~ passed on a rerun  F failed  k known issue  ? inconclusive  - skipped';

const EXAMPLES = `
Examples:
  seatrial history
  seatrial history kubelet-restart --cluster staging
  seatrial history --store s3://my-bucket/seatrial --json`;

function markOf({ verdict, flaked, violated, known }: Entry): string {
  if (verdict === 'passed' && flaked) return '~';
  return known && known.length === violated?.length ? 'k' : MARKS[verdict];
}

function problemLine({ kind, subject, since, detail, knownIssue }: OpenProblem): string {
  const what = kind === 'violation' ? 'violated' : kind;
  const known = knownIssue === undefined ? '' : ` (known issue: ${knownIssue})`;
  return subject ? `${subject} ${what} since ${dayOf(since)}${known}: ${detail}` : `since ${dayOf(since)}, ${detail}`;
}

function describe(
  { cluster, scenario, entries, problems, lastPass }: History,
  locate: (key: string) => string,
): string {
  const shown = entries.slice(-RUNS_SHOWN);
  const latest = shown.at(-1);
  const passes = shown.filter(({ verdict }) => verdict === 'passed').length;
  const lines = [`${shown.map(markOf).join('')}  passed ${passes} of ${shown.filter(wasJudged).length} judged`];
  if (latest) lines.push(`last run: ${latest.verdict} on ${dayOf(latest.startedAt)}, stored at ${locate(latest.key)}`);
  lines.push(...problems.map(problemLine));
  if (latest?.verdict !== 'passed' && lastPass) {
    lines.push(`last pass: ${dayOf(lastPass.startedAt)}`);
    lines.push(...(latest?.answer?.changedSinceLastPass ?? []).map((line) => `since the last pass: ${line}`));
  }
  return [oneLine(`${scenario} on ${cluster}`), ...lines.map((line) => `  ${oneLine(line, 2000)}`)].join('\n');
}

function narrowed(histories: History[], field: 'cluster' | 'scenario', wanted: string[]): History[] {
  const present = [...new Set(histories.map((history) => history[field]))];
  const absent = wanted.find((name) => !present.includes(name));
  if (absent !== undefined && present.length > 0) {
    throw new UsageError(oneLine(`No history: ${unknownChoice(field, absent, present)}`, 4000));
  }
  return histories.filter((history) => wanted.length === 0 || wanted.includes(history[field]));
}

export function historyCommand(): Command {
  return new Command('history')
    .description('show recent verdicts, open problems and what changed since the last pass')
    .argument('[scenario...]', 'only these scenarios')
    .option('--store <location>', 'a folder or s3://BUCKET/PREFIX', '.seatrial')
    .option('--cluster <name>', 'only this cluster')
    .option('--json', 'print the whole histories as JSON')
    .addHelpText('after', EXAMPLES)
    .action(
      async (scenarios: string[], options: { store: string; cluster?: string; json?: true }, command: Command) => {
        const { writeOut, writeErr } = command.configureOutput();
        const store = await openStore(options.store);
        const { histories: all, damaged } = await readHistories(store);
        for (const damage of damaged) writeErr?.(`${oneLine(damage)}. Its next run will set it aside.\n`);
        const clusters = options.cluster === undefined ? [] : [options.cluster];
        const histories = narrowed(narrowed(all, 'cluster', clusters), 'scenario', scenarios);
        if (options.json) {
          writeOut?.(`${JSON.stringify({ formatVersion: FORMAT_VERSION, histories }, undefined, 2)}\n`);
        } else if (histories.length === 0) {
          writeOut?.(`No history in ${store.locate('')}. Each seatrial run adds to it; --store reads another place.\n`);
        } else {
          writeOut?.(`${[...histories.map((history) => describe(history, store.locate)), LEGEND].join('\n\n')}\n`);
        }
      },
    );
}
