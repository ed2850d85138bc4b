import { formatDuration } from '../base/duration.ts';
import { shortLine } from '../base/one-line.ts';
import { plural } from '../base/wording.ts';
import type { RunResult, ScenarioResult } from '../engine/result.ts';
import { needsAttention, overall, statusOf, tallyOf, worstFirst } from './standing.ts';
import { STATUSES, type Status } from './statuses.ts';

const SIGNS: Record<Status, string> = {
  failed: '❌',
  inconclusive: '⚠️',
  known: '📌',
  flaky: '🔁',
  passed: '✅',
  skipped: '⏭️',
};
/** A GitHub comment holds 65,536 characters. */
const MOST = { problems: 35_000, table: 25_000, evidence: 3, lines: 30 };

/** Only in a code span does GitHub leave all text alone: escaped text still becomes mentions, references and links. */
function code(text: string): string {
  const line = shortLine(text, 400) || ' ';
  const fence = '`'.repeat(Math.max(0, ...(line.match(/`+/g) ?? []).map(({ length }) => length)) + 1);
  return fence.length > 1 ? `${fence} ${line} ${fence}` : `\`${line}\``;
}

/** A table is cut into cells before code spans are read, and parsers differ on a backslash before a bar. */
const cell = (text: string): string => code(text.replaceAll('|', '¦'));

function label(result: ScenarioResult): string {
  const status = statusOf(result);
  if (result.cleanup !== 'incomplete') return `${SIGNS[status]} ${STATUSES[status].word}`;
  return `${SIGNS[status === 'failed' ? status : 'inconclusive']} ${STATUSES[status].word}, not cleaned up`;
}

function problem(result: ScenarioResult): string {
  const { verdict, reason, remedy, invariants, changedSinceLastPass = [], cleanup, leftovers } = result;
  const unheld = invariants.filter(
    (each) => each.verdict === 'violated' || (each.verdict === 'unknown' && verdict === 'failed'),
  );
  const lines = [
    ...(verdict === 'inconclusive' || verdict === 'skipped' ? [`- Why: ${code(reason)}`] : []),
    ...(cleanup === 'incomplete' ? [`- **Left behind:** ${code(leftovers.join('; ') || 'not known')}`] : []),
    ...unheld.flatMap(({ id, verdict, guarantee, message, evidence, knownIssue }) => [
      `- **${verdict === 'violated' ? 'Violated' : 'Unknown'}:** ${code(`${id}: ${guarantee}`)}`,
      ...[message, ...evidence.slice(0, MOST.evidence)].map((line) => `  - ${code(line)}`),
      ...(knownIssue ? [`  - Known issue: ${code(knownIssue.reason)}`] : []),
    ]),
    ...(result.flaky ? [`- First attempt: ${code(result.attempts?.[0]?.reason ?? '')}`] : []),
    ...(remedy ? [`- What to do: ${code(remedy)}`] : []),
    ...(changedSinceLastPass.length > 0 ? [`- Since the last pass: ${code(changedSinceLastPass.join('; '))}`] : []),
  ];
  const heading = `### ${label(result)}: ${code(result.scenario)} on ${code(result.cluster)}`;
  return [heading, '', ...lines.slice(0, MOST.lines)].join('\n');
}

function row(result: ScenarioResult): string {
  const { scenario, cluster, verdict, reason, durationMs } = result;
  const last = verdict === 'skipped' ? cell(reason) : formatDuration(durationMs);
  return `| ${label(result)} | ${cell(scenario)} | ${cell(cluster)} | ${last} |`;
}

function fitting(parts: string[], room: number, what: string): string[] {
  let left = room;
  const over = parts.findIndex(({ length }) => {
    left -= length + 2;
    return left < 0;
  });
  return over < 0 ? parts : [...parts.slice(0, over), `\nAnd ${plural(parts.length - over, `more ${what}`)}.`];
}

/** For a pull request or a job summary, and small enough for either. */
export function markdownOf({ runId, results }: RunResult): string {
  const ordered = worstFirst(results);
  const { status, title } = overall(results);
  const tally = tallyOf(results.map(statusOf)).map(({ text }) => text);
  const head = ['| Verdict | Scenario | Cluster | Took, or why not |', '|---|---|---|---|'];
  return `${[
    `## ${SIGNS[status]} Seatrial: ${title}`,
    `${tally.join(', ') || 'No results'} in run ${code(runId)}.`,
    ...fitting(ordered.filter(needsAttention).map(problem), MOST.problems, 'problem'),
    ...(results.length > 0 ? [[...head, ...fitting(ordered.map(row), MOST.table, 'result')].join('\n')] : []),
  ].join('\n\n')}\n`;
}
