import { storyInWords } from './words.ts';

// Holds verdicts against the truth of their stories.

const nameOf = ({ kind, namespace, name }) => `${kind} ${namespace}/${name}`;
const outageOf = ({ steps }) => steps.find(({ as }) => as === 'outage');

/** Whether a guard that sees everything can prove the outage: the manual allows that some are inconclusive. */
const isPlain = (outage) => !outage.mayBeDeliberate && !outage.isClose;

function disagreementOf(story, { verdict, invariants }) {
  if (story.truth === 'outage' && verdict === 'passed') return 'an outage passed';
  if (story.truth === 'all deleted' && verdict === 'passed') return 'it passed with every workload deleted';
  if (verdict === 'skipped') return 'it was skipped';
  if (verdict !== 'failed') return undefined;
  if (story.truth !== 'outage') return 'ordinary work failed';
  const blamed = invariants.flatMap(({ findings = [] }) => findings.map(nameOf));
  const victims = story.workloads.filter(outageOf);
  if (blamed.some((name) => !victims.map(nameOf).includes(name))) return 'an innocent workload was blamed';
  const provable = story.interruption === 'none' ? victims.filter((each) => isPlain(outageOf(each))) : [];
  const isMissing = blamed.length === 0 || provable.some((each) => !blamed.includes(nameOf(each)));
  return isMissing ? 'a workload at fault was not named' : undefined;
}

const share = (count, total) => (total === 0 ? 0 : count / total);

export function scoreboard() {
  const scores = [];
  const disagreements = [];
  const inconclusiveShare = (isCounted) => {
    // With everything deleted, inconclusive is the only right verdict.
    const counted = scores.filter((each) => each.truth !== 'all deleted' && isCounted(each));
    return share(counted.filter(({ verdict }) => verdict === 'inconclusive').length, counted.length);
  };

  function figures() {
    return {
      withoutGap: inconclusiveShare(({ interruption }) => interruption !== 'gap'),
      clean: inconclusiveShare(({ interruption }) => interruption === 'none'),
      stalled: inconclusiveShare(({ interruption }) => interruption === 'stall'),
      cleanOutages: inconclusiveShare(({ interruption, truth }) => interruption === 'none' && truth === 'outage'),
      plainOutages: inconclusiveShare(({ interruption, hasPlainOutage }) => interruption === 'none' && hasPlainOutage),
    };
  }

  function table() {
    const row = (cells) => `| ${cells.join(' | ')} |`;
    const verdicts = ['passed', 'failed', 'inconclusive'];
    const rows = ['ordinary', 'outage', 'all deleted'].flatMap((truth) =>
      ['none', 'stall', 'gap'].flatMap((interruption) => {
        const these = scores.filter((each) => each.truth === truth && each.interruption === interruption);
        const counts = verdicts.map((verdict) => these.filter((each) => each.verdict === verdict).length);
        return these.length > 0 ? row([truth, interruption, ...counts]) : [];
      }),
    );
    const { withoutGap, clean, stalled } = figures();
    const percent = (value) => `${(100 * value).toFixed(1)}%`;
    return [
      row(['Story', 'Interruption', 'Passed', 'Failed', 'Inconclusive']),
      row(Array(5).fill('---')),
      ...rows,
      `\nInconclusive without a gap: ${percent(withoutGap)} (${percent(stalled)} with a stall, ${percent(clean)} with none)`,
    ].join('\n');
  }

  return {
    figures,
    table,
    /** Each is `{ what, account }`, where the account has the seed, the story and what the guard said. */
    disagreements,
    add(story, outcome) {
      const { truth, interruption, workloads } = story;
      const hasPlainOutage = workloads.map(outageOf).some((outage) => outage && isPlain(outage));
      scores.push({ truth, interruption, hasPlainOutage, verdict: outcome.verdict });
      const what = disagreementOf(story, outcome);
      if (what) disagreements.push({ what, account: accountOf(story, outcome) });
      return what;
    },
  };
}

export function accountOf(story, { verdict, reason, invariants }) {
  const findings = invariants.flatMap(({ id, findings = [] }) =>
    findings.map((finding) => `    ${id}: ${nameOf(finding)}: ${finding.message}`),
  );
  return [storyInWords(story), `  the guard: ${verdict} ${findings.length > 0 ? '' : reason}`, ...findings].join('\n');
}
