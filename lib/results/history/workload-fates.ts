import type { FindingResult, InvariantResult, ScenarioResult } from '../../engine/judging/result.ts';
import { describeSubject, type Subject } from '../../kubernetes/objects/subject.ts';
import { wasJudged } from './reruns.ts';

/** What a run says of a workload that was at fault before. `unseen`: nothing, as in a run of other namespaces. */
export type Fate =
  | { is: 'at-fault'; finding: FindingResult }
  | { is: 'unjudged'; why: string }
  | { is: 'sound'; why: string }
  | { is: 'unseen' };

export interface Fates {
  /** `selector` is that of the run which found it at fault. */
  fateOf(subject: Subject, selector: string | undefined): Fate;
  unjudged: Subject[];
  /** The run finished, and either judged the invariant or found nothing for it to judge. */
  wasTested: boolean;
}

const bySubject = <T extends Subject>(subjects: readonly T[]): Map<string, T> =>
  new Map(subjects.map((subject) => [describeSubject(subject), subject]));

/** An invariant that is unknown as a whole is the sign of a run that did not finish, in which much may be untested. */
function isFinished(result: ScenarioResult): boolean {
  const isUnknownAsWhole = ({ verdict, unjudged = [] }: InvariantResult): boolean =>
    verdict === 'unknown' && !unjudged.some((each) => each.verdict === 'unknown');
  return wasJudged(result) && !result.invariants.some(isUnknownAsWhole);
}

/** `invariant` is undefined when the run left it out, as having nothing to judge. */
export function fatesUnder(result: ScenarioResult, invariant: InvariantResult | undefined): Fates {
  const { workloads, scope } = result;
  const findings = bySubject(invariant?.findings ?? []);
  const rows = bySubject(workloads ?? []);
  // Under any invariant: a workload that is down from the start is at fault under none.
  const unjudged = bySubject([
    ...(workloads ?? []).filter(({ verdict }) => verdict === 'unknown' || verdict === 'not-judged'),
    ...result.invariants.flatMap((each) => each.unjudged ?? []),
  ]);
  // Only an account shows that an invariant which was left out was not needed.
  const wasTested = isFinished(result) && (invariant !== undefined || workloads !== undefined);
  // An account lists only some of the workloads that held, so silence means nothing outside its scope.
  const isInScope = ({ namespace }: Subject, selector: string | undefined): boolean => {
    if (!scope) return workloads === undefined;
    const hasNamespace = namespace === undefined || (scope.namespaces?.includes(namespace) ?? true);
    return hasNamespace && (scope.selector === undefined || scope.selector === selector);
  };

  const fateOf: Fates['fateOf'] = (subject, selector) => {
    const name = describeSubject(subject);
    const [finding, doubt, row] = [findings.get(name), unjudged.get(name), rows.get(name)];
    if (finding) return { is: 'at-fault', finding };
    if (doubt) return { is: 'unjudged', why: doubt.message };
    if (!wasTested || !(row || isInScope(subject, selector))) return { is: 'unseen' };
    return { is: 'sound', why: row?.verdict === 'held' ? row.message : '' };
  };
  return { fateOf, unjudged: [...unjudged].flatMap(([name, each]) => (findings.has(name) ? [] : each)), wasTested };
}
