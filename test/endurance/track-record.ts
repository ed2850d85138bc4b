// npm run track-record [-- PART...]: the upstream bugs that Seatrial catches, and the versions that it supports.
import pLimit from 'p-limit';
import type { Case } from './on-lab.ts';
import { SUPPORTED, supportOf } from './supported-versions.ts';
import { UPSTREAM_BUGS } from './upstream-bugs.ts';

const parts: Record<string, Case[]> = {
  ...Object.fromEntries(Object.entries(UPSTREAM_BUGS).map(([bug, { cases }]) => [bug, cases.map(({ run }) => run)])),
  ...Object.fromEntries(SUPPORTED.map(([from, to]) => [to, [supportOf(from, to)]])),
};
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts);
const stranger = names.find((name) => !Object.hasOwn(parts, name));
if (stranger) {
  console.error(`There is no part ${stranger}. Choices: ${Object.keys(parts).join(', ')}`);
  process.exit(2);
}

const isSame = (a: string[], b: string[]) => a.toSorted().join() === b.toSorted().join();

function rowOf(part: string, { on, result, violates, spoils = [] }) {
  const ids = (verdict) => result.invariants.filter((each) => each.verdict === verdict).map(({ id }) => id);
  const isRight =
    result.verdict === (violates.length > 0 ? 'failed' : 'passed') &&
    isSame(ids('violated'), violates) &&
    ids('unknown').every((id) => spoils.includes(id)) &&
    result.leftovers.length === 0;
  const verdict = `${result.verdict}${result.flaky ? ' on a rerun' : ''}`;
  const cells = [part, result.scenario, on, verdict, ids('violated').join(', '), isRight ? 'yes' : 'NO'];
  const surprises = result.invariants
    .filter((each) => each.verdict !== 'held' && !violates.includes(each.id))
    .map((each) => `${each.verdict}: ${each.id}: ${each.message}`);
  const detail = [result.reason, ...surprises, ...result.leftovers].filter(Boolean);
  console.error(`${result.scenario} on ${on}: ${verdict}`, ...detail.map((line) => `\n  ${line}`));
  return { isRight, line: `| ${cells.join(' | ')} |` };
}

const cases = names.flatMap((part) => parts[part].map((run) => ({ part, run })));
const found = await pLimit(Number(process.env.LABS ?? 2)).map(cases, async ({ part, run }) =>
  (await run()).map((each) => rowOf(part, each)),
);
const rows = found.flat();
console.log('| Part | Scenario | Kubernetes | Verdict | Violated | As expected |\n|---|---|---|---|---|---|');
for (const { line } of rows) console.log(line);
process.exitCode = rows.every(({ isRight }) => isRight) ? 0 : 1;
