import { type ScenarioResult, VERDICTS, violationsOf } from '../../engine/judging/result.ts';
import type { HistoryEntry } from './history-format.ts';
import { MAX_TIMINGS } from './slowdowns.ts';
import { inconclusiveReason } from './verdict-findings.ts';

const ALL_KEPT = 120;
const DAYS_KEPT = 120;
const ANSWERS_KEPT = 30;

const idsOf = (invariants: { id: string }[]): string[] | undefined =>
  invariants.length === 0 ? undefined : invariants.map(({ id }) => id);

export function entryFor(result: ScenarioResult): HistoryEntry {
  const { runId, key, startedAt, verdict } = result;
  const violated = violationsOf(result);
  const missed = result.attempts?.flatMap(violationsOf) ?? [];
  const timings = Object.entries(result.timings).filter(([, ms]) => Number.isFinite(ms) && ms >= 0);
  return {
    runId,
    key,
    startedAt,
    verdict,
    durationMs: Math.round(result.durationMs),
    timings: Object.fromEntries(timings.slice(0, MAX_TIMINGS).map(([name, ms]) => [name, Math.round(ms)])),
    serverVersion: result.fingerprint?.server.version,
    violated: idsOf(violated),
    known: idsOf(violated.filter(({ knownIssue }) => knownIssue)),
    unproved: (verdict === 'failed' && inconclusiveReason(result) !== undefined) || undefined,
    flaked: idsOf(missed.filter(({ id }) => !violated.some((one) => one.id === id))),
  };
}

export const dayOf = (time: string): string => time.slice(0, 'YYYY-MM-DD'.length);

/** Old days shrink to their worst run before any day is dropped, so that frequent runs do not shorten the history. */
function indexToDrop(entries: HistoryEntry[]): number {
  for (let index = 0; index < DAYS_KEPT; index++) {
    const [one, next] = [entries[index], entries[index + 1]];
    if (one && next?.startedAt.startsWith(dayOf(one.startedAt))) {
      return VERDICTS.indexOf(one.verdict) > VERDICTS.indexOf(next.verdict) ? index : index + 1;
    }
  }
  return 0;
}

export function withEntry(before: HistoryEntry[], entry: HistoryEntry): HistoryEntry[] {
  const startedAt = Date.parse(entry.startedAt);
  const place = before.findLastIndex((other) => Date.parse(other.startedAt) <= startedAt) + 1;
  const entries = before.toSpliced(place, 0, entry);
  const aged = entries.at(-1 - ANSWERS_KEPT);
  if (aged?.answer) entries[entries.length - 1 - ANSWERS_KEPT] = { ...aged, answer: undefined };
  if (entries.length > ALL_KEPT + DAYS_KEPT) entries.splice(indexToDrop(entries), 1);
  return entries;
}
