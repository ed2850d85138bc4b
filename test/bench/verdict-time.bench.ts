// How long verdicts take, beside the same steps done in other ways: verdict-time.bench.ts [SECONDS]
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { systemClock } from '../../lib/base/clock.ts';
import { SECOND } from '../../lib/base/duration.ts';
import { categoryOf } from '../../lib/engine/trial/scenario-kinds.ts';
import { PODS } from '../../lib/kubernetes/objects/kinds.ts';
import { targetOf } from '../../lib/kubernetes/objects/target.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import { timeKubectl } from './baseline-kubectl.ts';
import { timePolling } from './baseline-polling.ts';
import { median, report } from './figures.ts';
import { type Bench, onBench } from './lab-work.ts';
import { type Times, timeRun } from './timed-run.ts';

/** After the first round, no comparison starts that would end later than this. */
const BUDGET_MS = Number(process.argv[2] ?? 600) * SECOND;
/** Polled this often, the steps take about what the cluster itself needs. */
const FLOOR_POLL_MS = 100;
const FROM_SOURCE = ['concurrent-evictions', 'terminal-pod-eviction', 'kubelet-pod-cleanup'];
const HARMLESS = builtInScenarios
  .filter((each) => categoryOf(each) === 'harmless' && !each.claimsVolumes)
  .map(({ name }) => name);

const listsFor = <T>(names: string[]) => Object.fromEntries(names.map((name) => [name, [] as T[]]));
const alone = listsFor<Times>(HARMLESS);
const kubectl = listsFor<number>(FROM_SOURCE);
const polling = listsFor<number>(FROM_SOURCE);
const floor = listsFor<number>(FROM_SOURCE);
const together: Times[] = [];
const startUp: number[] = [];

async function timeStartUp({ lab, dir }: Bench): Promise<number> {
  const cli = fileURLToPath(new URL('../../dist/cli.js', import.meta.url));
  const started = performance.now();
  const argv = [cli, 'run', 'node-drain', '--kubeconfig', lab.kubeconfig];
  const { stdout, stderr } = spawnSync(process.execPath, argv, { cwd: dir, encoding: 'utf8' });
  if (!stdout.includes('SKIPPED')) throw new Error(`node-drain ran without its allowance: ${stdout}${stderr}`);
  return performance.now() - started;
}

/** Leaves the nodes with only the cluster's DNS for whoever is next. */
async function removePods({ cluster }: Bench): Promise<void> {
  const left = async () => (await cluster.list(PODS, { fieldSelector: 'metadata.namespace!=kube-system' })).items;
  await Promise.all((await left()).map((pod) => cluster.delete(PODS, targetOf(pod))));
  while ((await left()).length > 0) await systemClock.sleep(50);
}

async function measure(bench: Bench): Promise<void> {
  const sample = async <T>(what: string, samples: T[], timing: Promise<T>) => {
    samples.push(await timing);
    console.error(what, JSON.stringify(samples.at(-1)));
    await removePods(bench);
  };
  // Clean-up is the namespace controller's steady 5 s, so it is sat through once.
  const ours = (name: string) => sample(name, alone[name], timeRun([name], bench, { cleanUp: !alone[name].length }));
  const contest = (name: string) => async (round: number) => {
    const turns = [
      () => ours(name),
      () => sample(`${name} by kubectl`, kubectl[name], timeKubectl(name, bench)),
      () => sample(`${name} by polling`, polling[name], timePolling(name, bench)),
      () => sample(`${name} at the floor`, floor[name], timePolling(name, bench, FLOOR_POLL_MS)),
    ];
    for (const turn of turns.keys()) await turns[(turn + round) % turns.length]();
  };
  const comparisons = [
    ...FROM_SOURCE.map(contest),
    () => sample('together', together, timeRun(HARMLESS, bench, { cleanUp: true })),
    () => sample('start-up', startUp, timeStartUp(bench)),
  ];

  // These have no source test. Going first, they also warm the nodes and this process.
  for (const name of HARMLESS) if (!FROM_SOURCE.includes(name)) await ours(name);
  const tookMs: number[] = [];
  for (let round = 0; ; round++) {
    for (const [index, compare] of comparisons.entries()) {
      const started = performance.now();
      if (round > 0 && started + tookMs[index] > BUDGET_MS) return;
      await compare(round);
      tookMs[index] = performance.now() - started;
    }
  }
}

const seconds = (ms: number) => `${(ms / SECOND).toFixed(2)} s`;
const medianOf = (samples: Times[], key: keyof Times) => median(samples.map((each) => each[key]));

function reportRatio(what: string, ms: number, baseline: { name: string; ms: number }, most?: number): void {
  report({
    what,
    measured: `${seconds(ms)}, ${(ms / baseline.ms).toFixed(2)} times`,
    baseline: `${baseline.name}: ${seconds(baseline.ms)}`,
    ...(most && { target: `At most ${most} times`, met: ms <= most * baseline.ms }),
  });
}

await onBench(3, measure);

for (const name of FROM_SOURCE) {
  const [what, ms] = [
    `Time to verdict of ${name} (median of ${alone[name].length})`,
    medianOf(alone[name], 'verdictMs'),
  ];
  reportRatio(what, ms, { name: 'kubectl script', ms: median(kubectl[name]) }, 1);
  reportRatio(what, ms, { name: "The source's poll intervals", ms: median(polling[name]) });
  reportRatio(what, ms, { name: `Polled every ${FLOOR_POLL_MS} ms`, ms: median(floor[name]) }, 1.05);
}
const wholeOf = (name: string) => medianOf(alone[name], 'runMs') + alone[name][0].cleanUpMs;
for (const name of FROM_SOURCE) {
  const overheadMs = medianOf(alone[name], 'overheadMs');
  const share = (ms: number) => `${((100 * overheadMs) / ms).toFixed(1)}%`;
  report({
    what: `Our own overhead in ${name}`,
    measured: `${seconds(overheadMs)}, ${share(wholeOf(name))} (${share(medianOf(alone[name], 'runMs'))} clean-up apart)`,
    baseline: `The whole run: ${seconds(wholeOf(name))}`,
    target: 'Under 10%',
    met: overheadMs < wholeOf(name) / 10,
  });
}
const slowest = (msOf: (name: string) => number) =>
  HARMLESS.map((name) => ({ name: `${name} alone`, ms: msOf(name) })).sort((a, b) => b.ms - a.ms)[0];
const all = `All ${HARMLESS.length} harmless scenarios together (median of ${together.length})`;
reportRatio(all, median(together.map(({ runMs, cleanUpMs }) => runMs + cleanUpMs)), slowest(wholeOf), 1.5);
reportRatio(
  'The same, to the last verdict',
  medianOf(together, 'verdictMs'),
  slowest((name) => medianOf(alone[name], 'verdictMs')),
);
report({
  what: 'A run from the command line that skips its scenario: what the times above leave out',
  measured: seconds(median(startUp)),
});
