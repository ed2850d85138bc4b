import { describeSubject } from '../../kubernetes/objects/subject.ts';
import type { OpenProblem } from './history-format.ts';

/** What was last seen of a problem, with its workload. */
export function problemText(problem: Pick<OpenProblem, 'workload' | 'detail' | 'unjudged'>): string {
  const { workload, detail, unjudged } = problem;
  const who = workload ? `${describeSubject(workload)}: ` : '';
  return unjudged === undefined ? `${who}${detail}` : `${who}not judged now (${unjudged}). Before that: ${detail}`;
}
