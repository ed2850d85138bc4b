import { shortLine } from '../../../base/one-line.ts';
import { plural, some } from '../../../base/wording.ts';
import { dayOf } from '../../history/entries.ts';
import { problemText } from '../../history/problem-text.ts';
import { type Content, dataIsland, folded, type Html, html, list } from '../html.ts';
import { compare } from '../natural-order.ts';
import { badge, page, utc } from '../page.ts';
import { anchorOf, tallyOf } from '../standing.ts';
import { STATUS_ORDER, STATUSES, type Status } from '../statuses.ts';
import { dateOf, type Fleet, type FleetProblem, NIGHTS, nightOf } from './fleet.ts';
import { type Cell, type FleetRow, type Grid, linkTo } from './format.ts';

const MOST = { unfolded: 8, problems: 500 };
const FEWEST_NIGHTS = 14;

/** In the order in which they are listed. */
const PROBLEMS = {
  violation: ['failed', 'Regression'],
  leftovers: ['failed', 'Left behind'],
  unjudged: ['inconclusive', 'Not judged'],
  history: ['inconclusive', 'History'],
  slower: ['flaky', 'Slower'],
  flaky: ['flaky', 'Flaky'],
  known: ['known', 'Known issue'],
} as const;

const kindOf = ({ kind, knownIssue }: FleetProblem): keyof typeof PROBLEMS =>
  knownIssue === undefined ? kind : 'known';
const rankOf = (problem: FleetProblem): number => Object.keys(PROBLEMS).indexOf(kindOf(problem));

function problemItem(problem: FleetProblem, runs: Grid['runs']): Html {
  const { cluster, scenario, subject, since, lastSeen, knownIssue, drift } = problem;
  const [status, word] = PROBLEMS[kindOf(problem)];
  const href = runs[problem.run ?? -1]?.href;
  const name = `${scenario} on ${cluster}`;
  const seen = dayOf(lastSeen) === dayOf(since) ? '' : `, last seen ${dayOf(lastSeen)}`;
  return html`<li>${badge(status, word)}<div>
    <p><b>${href ? html`<a href="${linkTo(href, anchorOf(problem))}">${name}</a>` : name}</b> <span class="muted">since ${dayOf(since)}${seen}</span></p>
    <p>${subject && html`<code>${subject}</code> `}${shortLine(problemText(problem), 300)}${knownIssue !== undefined && ` (${knownIssue})`}</p>
    ${drift.length > 0 && html`<p class="muted">Since the last pass: ${some(drift, 4).replaceAll(' -> ', ' → ')}</p>`}
  </div></li>`;
}

function openProblems(problems: FleetProblem[], runs: Grid['runs']): Content {
  const nameOf = ({ cluster, scenario }: FleetProblem): string => cluster + scenario;
  const ordered = problems.toSorted(
    (a, b) => rankOf(a) - rankOf(b) || compare(b.since, a.since) || compare(nameOf(a), nameOf(b)),
  );
  const items = ordered.slice(0, MOST.problems).map((problem) => problemItem(problem, runs));
  const others = items.slice(MOST.unfolded);
  const unlisted = problems.length - items.length;
  const note =
    unlisted > 0 && html`<p class="muted">And ${unlisted} more, which <code>seatrial history</code> lists.</p>`;
  return (
    items.length > 0 &&
    html`<section class="card" id="problems"><h2>Open problems</h2><ul class="invariants">${items.slice(0, MOST.unfolded)}</ul>
      ${others.length > 0 && folded(`${others.length + unlisted} more`, html`<ul class="invariants">${others}</ul>${note}`)}</section>`
  );
}

function headline({ problems, rows, damaged }: Fleet): { status: Status; title: string } {
  const count = (kind: string): number => problems.filter((problem) => kindOf(problem) === kind).length;
  const others = problems.length - count('known') + damaged.length;
  // One fault often violates several invariants of a scenario.
  const regressed = new Set(problems.filter((problem) => kindOf(problem) === 'violation').map(anchorOf));
  if (regressed.size > 0) return { status: 'failed', title: plural(regressed.size, 'open regression') };
  if (others > 0) return { status: 'inconclusive', title: plural(others, 'open problem') };
  if (count('known') > 0) return { status: 'known', title: 'Only known issues are open' };
  const hasRun = rows.some(({ cells }) => cells.some(([, status]) => STATUS_ORDER[status] !== 'skipped'));
  return hasRun ? { status: 'passed', title: 'No open problems' } : { status: 'skipped', title: 'Nothing has run yet' };
}

function gridOf({ rows, problems, lastRunAt }: Fleet, runs: Grid['runs']): Grid {
  const last = lastRunAt === undefined ? 0 : nightOf(lastRunAt);
  const earliest = rows.reduce((least, { cells }) => Math.min(least, cells[0]?.[0] ?? last), last - FEWEST_NIGHTS + 1);
  const first = Math.max(earliest, last - NIGHTS + 1);
  const shifted = (byNight: Record<number, string>): Record<number, string> =>
    Object.fromEntries(
      Object.entries(byNight).flatMap(([night, text]) => (+night >= first ? [[+night - first, text]] : [])),
    );
  const worst = new Map<string, number>();
  for (const problem of problems)
    worst.set(problem.cluster, Math.min(rankOf(problem), worst.get(problem.cluster) ?? 99));
  const rank = ({ cluster }: FleetRow): number => worst.get(cluster) ?? 99;
  return {
    nights: Array.from({ length: last - first + 1 }, (_, index) => dateOf(first + index)),
    runs,
    rows: rows
      .map((row) => ({
        ...row,
        cells: row.cells.filter(([night]) => night >= first).map(([night, ...more]): Cell => [night - first, ...more]),
        violated: shifted(row.violated),
        changes: shifted(row.changes),
      }))
      .filter(({ cells }) => cells.length > 0)
      .sort((a, b) => rank(a) - rank(b) || compare(a.cluster, b.cluster) || compare(a.scenario, b.scenario)),
  };
}

/** `links` gives, by run ID, where that run's report opens from this page. */
export function fleetPage(fleet: Fleet, links: ReadonlyMap<string, string>): string {
  const { status, title } = headline(fleet);
  const runs = fleet.runIds.map((id) => ({ id, href: links.get(id) }));
  const clusters = new Set(fleet.rows.map(({ cluster }) => cluster)).size;
  const masthead = html`<span>Fleet of ${plural(clusters, 'cluster')}</span>${fleet.lastRunAt && html`<span>Last run ${utc(fleet.lastRunAt)}</span>`}`;
  return page('fleet', `${title}: Seatrial fleet`, masthead, [
    html`<section class="verdict ${status}">
      <h1><span class="sign" aria-hidden="true">${STATUSES[status].sign}</span>${title}</h1>
      <p class="tally">${fleet.rows.length > 0 && html`<span class="muted">Latest results</span>`}${tallyOf(fleet.latest).map((each) => badge(each.status, each.text))}</p>
      ${list(fleet.damaged.slice(0, 20), 'headlines')}</section>`,
    openProblems(fleet.problems, runs),
    fleet.rows.length > 0 &&
      html`<div id="fleet"><noscript><p>The grid and the trends need JavaScript.</p></noscript>${dataIsland(gridOf(fleet, runs))}</div>`,
  ]);
}
