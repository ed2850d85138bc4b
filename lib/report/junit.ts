import { newViolationsOf, type RunResult, type ScenarioResult, violationsOf } from '../engine/result.ts';

/** XML 1.0 cannot hold most control characters or a lone surrogate, even as references. */
function escapeXml(text: string): string {
  return text
    .replace(/[^\t\n\r\u0020-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu, '\ufffd')
    .replace(/[<>&"\n\r\t]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function element(name: string, attributes: Record<string, string | number>, content = ''): string {
  const written = Object.entries(attributes).map(([key, value]) => ` ${key}="${escapeXml(String(value))}"`);
  return `<${name}${written.join('')}${content ? `>${content}</${name}>` : '/>'}`;
}

type Outcome = { tag: 'failure' | 'error' | 'skipped'; message: string } | undefined;

/** Agrees with the exit status: doubt and leftovers are errors, and a known issue fails nothing. */
function outcomeOf({ verdict, reason, invariants, cleanup, leftovers }: ScenarioResult): Outcome {
  const violations = violationsOf({ invariants });
  const [fresh] = newViolationsOf({ invariants });
  const unknown = invariants.find((each) => each.verdict === 'unknown');
  if (fresh) return { tag: 'failure', message: `${fresh.id}: ${fresh.message}` };
  if (verdict === 'inconclusive') return { tag: 'error', message: reason };
  if (unknown) return { tag: 'error', message: `${unknown.id}: ${unknown.message}` };
  if (cleanup === 'incomplete') return { tag: 'error', message: `clean-up is incomplete: ${leftovers.join('; ')}` };
  if (verdict === 'failed') return { tag: 'skipped', message: `known issue: ${violations[0]?.knownIssue?.reason}` };
  return verdict === 'skipped' ? { tag: 'skipped', message: reason } : undefined;
}

const seconds = (ms: number): string => (ms / 1000).toFixed(3);

function testCase(result: ScenarioResult): string {
  const outcome = outcomeOf(result);
  const details = result.invariants.flatMap(({ id, verdict, message, evidence }) => [
    `${id} ${verdict}: ${message}`,
    ...evidence,
  ]);
  const text = escapeXml([...details, ...result.notes].join('\n'));
  const content = outcome ? element(outcome.tag, { message: outcome.message }, text) : element('system-out', {}, text);
  return element(
    'testcase',
    { name: result.scenario, classname: result.cluster, time: seconds(result.durationMs) },
    content,
  );
}

function totals(results: ScenarioResult[]): Record<string, string | number> {
  const count = (tag: string): number => results.filter((result) => outcomeOf(result)?.tag === tag).length;
  const time = seconds(results.reduce((sum, { durationMs }) => sum + durationMs, 0));
  return { tests: results.length, failures: count('failure'), errors: count('error'), skipped: count('skipped'), time };
}

/** One suite for each cluster, one case for each scenario. */
export function junitOf({ runId, results }: RunResult): string {
  const suites = [...new Set(results.map(({ cluster }) => cluster))].map((name) => {
    const own = results.filter(({ cluster }) => cluster === name);
    return element('testsuite', { name, ...totals(own) }, `\n${own.map(testCase).join('\n')}\n`);
  });
  // The schema of Jenkins's xUnit plugin refuses `skipped` on the root.
  const { skipped: _skipped, ...sums } = totals(results);
  const root = element('testsuites', { name: `seatrial ${runId}`, ...sums }, `\n${suites.join('\n')}\n`);
  return `<?xml version="1.0" encoding="UTF-8"?>\n${root}\n`;
}
