// The command line from the start of its process to its exit, beside kubectl: command-time.bench.ts [ROUNDS]
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { timeKubectl } from './baseline-kubectl.ts';
import { median, report } from './figures.ts';
import { type Bench, onBench } from './lab-work.ts';

const ROUNDS = Number(process.argv[2] ?? 11);
const SCENARIO = 'concurrent-evictions';
const CLI = fileURLToPath(new URL('../../dist/cli.js', import.meta.url));

/** Any verdict but a pass rejects. */
async function timeCommand({ lab, dir }: Bench): Promise<number> {
  const argv = [CLI, 'run', SCENARIO, '--kubeconfig', lab.kubeconfig, '--image', lab.image];
  const started = performance.now();
  await promisify(execFile)(process.execPath, argv, { cwd: dir });
  return performance.now() - started;
}

const ours: number[] = [];
const theirs: number[] = [];
await onBench(3, async (bench) => {
  const turns = [
    async () => ours.push(await timeCommand(bench)),
    async () => theirs.push(await timeKubectl(SCENARIO, bench, { cleanUp: true })),
  ];
  // The first round warms the nodes and kubectl's discovery cache, and is not counted.
  for (let round = 0; round <= ROUNDS; round++) {
    for (const turn of turns.reverse()) await turn();
    console.error(round, ours.at(-1), theirs.at(-1));
  }
});

const [ms, baseline] = [ours, theirs].map((times) => median(times.slice(1)));
report({
  what: `seatrial run ${SCENARIO}, until its namespace is gone (median of ${ROUNDS})`,
  measured: `${(ms / 1000).toFixed(2)} s, ${(ms / baseline).toFixed(2)} times`,
  baseline: `kubectl script: ${(baseline / 1000).toFixed(2)} s`,
  target: 'At most 1.0 times',
  met: ms <= baseline,
});
