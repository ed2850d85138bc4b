import { digest } from '../../base/digest.ts';
import { groupBy } from '../../base/group-by.ts';
import { shortLine } from '../../base/one-line.ts';
import { shellCommand } from '../../base/shell.ts';
import type { Severity } from '../../config/schemas/alerts.ts';
import type { ScenarioResult } from '../../engine/judging/result.ts';
import { runReportKey } from '../../engine/trial/trial.ts';
import { describeSubject } from '../../kubernetes/objects/subject.ts';
import type { Store } from '../../store/store.ts';
import { atMost } from '../at-most.ts';
import type { Recorded } from '../history/advance.ts';
import type { Change, ProblemKind } from '../history/history-format.ts';
import { identityOf } from '../history/problems.ts';
import type { Alert, AlertItem } from './alert.ts';
import { changeLines } from './change-lines.ts';
import { consoleLinks } from './links.ts';
import { nameSome } from './text.ts';

/** `{ result, ...(await recordResult(store, result)) }` */
export interface Outcome extends Recorded {
  result: ScenarioResult;
}

export interface Composition {
  store: Pick<Store, 'locate'>;
  runId: string;
  outcomes: Outcome[];
  /** The words of the command that runs a result's scenario again, where the caller knows them. */
  reproduce?: ((result: ScenarioResult) => string[]) | undefined;
}

/** One result's changes of one kind and phase. */
interface Part {
  outcome: Outcome;
  kind: ProblemKind;
  phase: Change['phase'];
  changes: [Change, ...Change[]];
}

const KINDS: Record<ProblemKind, { severity: Severity; new: string; resolved: string }> = {
  leftovers: { severity: 'critical', new: 'CLEAN-UP INCOMPLETE', resolved: 'CLEANED UP' },
  violation: { severity: 'error', new: 'FAILED', resolved: 'RECOVERED' },
  unjudged: { severity: 'warning', new: 'INCONCLUSIVE', resolved: 'RUNNING AGAIN' },
  flaky: { severity: 'notice', new: 'FLAKY', resolved: 'STEADY AGAIN' },
  slower: { severity: 'notice', new: 'SLOWER', resolved: 'FAST AGAIN' },
  history: { severity: 'notice', new: 'HISTORY DAMAGED', resolved: 'HISTORY REPAIRED' },
};
const STATUSES = { new: 'firing', resolved: 'resolved', standing: 'digest' } as const;
const MAX_DRIFT = 12;

const digestOf = (parts: unknown[]): string => digest(parts, 32);

function driftLines({ outcome, kind, phase }: Part): string[] {
  if (phase === 'resolved' || kind === 'history') return [];
  const drift = outcome.changedSinceLastPass ?? outcome.result.changedSinceLastPass;
  if (drift?.length) return atMost(drift, MAX_DRIFT).map((line) => `since the last pass: ${line}`);
  if (kind !== 'violation') return [];
  return [
    drift ? 'since the last pass: no version, add-on or webhook changed' : 'there is no earlier pass to compare with',
  ];
}

function findingOf({ subject, workload, detail }: Change, key: string, result: ScenarioResult): AlertItem['findings'] {
  if (!workload) return undefined;
  const { kind, namespace, name } = workload;
  const remedy = result.invariants
    .find(({ id }) => id === subject)
    ?.findings?.find((finding) => describeSubject(finding) === describeSubject(workload))?.remedy;
  const texts = { invariant: shortLine(subject), kind: shortLine(kind), name: shortLine(name) };
  const message = shortLine(detail, 1000);
  return [
    { key, ...texts, namespace: namespace && shortLine(namespace), message, remedy: remedy && shortLine(remedy) },
  ];
}

function itemOf(part: Part, { store, reproduce }: Composition): AlertItem {
  const { result } = part.outcome;
  const { cluster, scenario } = result;
  const storedAt = store.locate(result.key);
  const isOpen = part.phase !== 'resolved' && part.kind !== 'history';
  // With the store's address, since two stacks may each have a cluster of this name.
  const keyOf = (change: Change): string =>
    `seatrial-${digestOf([store.locate(''), cluster, scenario, ...identityOf(change)])}`;
  const findings = part.changes.flatMap((change) => findingOf(change, keyOf(change), result) ?? []);
  return {
    cluster: shortLine(cluster),
    scenario: shortLine(scenario),
    keys: part.changes.map(keyOf),
    lines: [...changeLines(part.changes, result), ...driftLines(part).map((line) => shortLine(line))],
    ...(findings.length > 0 && { findings }),
    links: consoleLinks(result.executionArn, storedAt, store.locate(runReportKey(result.runId))),
    storedAt: shortLine(storedAt, 2000),
    reproduce: isOpen && reproduce ? shellCommand(reproduce(result).map((word) => shortLine(word, 2000))) : undefined,
  };
}

/** A problem that is given up has not recovered. */
const isGivenUp = ({ phase, unjudged }: Change): boolean => phase === 'resolved' && unjudged !== undefined;

function labelOf({ kind, phase, outcome, changes }: Part): string {
  if (isGivenUp(changes[0])) return 'NO LONGER JUDGED';
  if (phase === 'standing') return 'STILL OPEN';
  return phase === 'new' && kind === 'unjudged' && outcome.result.verdict === 'skipped'
    ? 'SKIPPED'
    : KINDS[kind][phase];
}

const subjectsOf = ({ changes }: Part): string[] => [...new Set(changes.flatMap(({ subject }) => subject || []))];

/** Parts are alike if the same invariants or timings of one scenario are concerned. Trouble with whole runs is all alike. */
function likenessOf(part: Part): string {
  const subjects = part.phase === 'standing' ? [] : subjectsOf(part).sort();
  return JSON.stringify([labelOf(part), subjects.length > 0 && part.outcome.result.scenario, subjects]);
}

function alertOf([first, ...others]: [Part, ...Part[]], composition: Composition): Alert {
  const items = [first, ...others].map((part) => itemOf(part, composition));
  const isDigest = first.phase === 'standing';
  const scenarios = items.map(({ scenario }) => scenario);
  const clusters = items.map(({ cluster }) => cluster);
  const subjects = isDigest ? '' : nameSome(subjectsOf(first), 3);
  const findings = isDigest ? [] : items.flatMap((item) => item.findings ?? []);
  const workloads = nameSome(findings.map(describeSubject), 2);
  const about = `${subjects && `: ${subjects}`}${workloads && ` (${workloads})`}`;
  return {
    id: digestOf([composition.runId, likenessOf(first), items.flatMap(({ keys }) => keys).sort()]),
    runId: shortLine(composition.runId),
    status: STATUSES[first.phase],
    severity: isDigest ? 'notice' : KINDS[first.kind].severity,
    title: shortLine(`${labelOf(first)} ${nameSome(scenarios, 2)} on ${nameSome(clusters, 2)}${about}`),
    items,
  };
}

/** The messages for one run, the most severe first. Pure, and the same for any order of outcomes. */
export function composeAlerts(composition: Composition): Alert[] {
  const parts = composition.outcomes.flatMap((outcome) =>
    [...groupBy(outcome.changes, (change) => `${change.kind} ${change.phase} ${isGivenUp(change)}`).values()].map(
      (changes): Part => ({ outcome, kind: changes[0].kind, phase: changes[0].phase, changes }),
    ),
  );
  const rank = ({ kind, phase, outcome: { result } }: Part): string =>
    `${Number(phase !== 'new')} ${Object.keys(KINDS).indexOf(kind)} ${result.cluster} ${result.scenario}`;
  parts.sort((a, b) => rank(a).localeCompare(rank(b), 'en'));
  return [...groupBy(parts, likenessOf).values()].map((alike) => alertOf(alike, composition));
}
