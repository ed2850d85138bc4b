// npm run default-runs [-- VERSION...]: the default run, again and again, on each supported version.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { startLab } from '../../lib/lab/lab.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import { folderStore } from '../../lib/store/folder-store.ts';
import { runLocally } from '../../lib/workflow/run-locally.ts';
import { dependenciesFor } from '../support/trials.ts';
import { quietMoment } from './pacing.ts';
import { expectedOf, SUPPORTED } from './supported-versions.ts';

const RUNS = Number(process.env.RUNS ?? 20);
const AT_ONCE = Number(process.env.AT_ONCE ?? 4);
const versions = process.argv.length > 2 ? process.argv.slice(2) : SUPPORTED.map(([, version]) => version);

/** What a result has beyond the track record's bugs: invariants that were violated, and else why it has no verdict. */
function surprisesIn(result, version) {
  const { violates, spoils = [] } = expectedOf(result.scenario, version);
  const beyond = (verdict, expected) =>
    result.invariants
      .filter((each) => each.verdict === verdict && !expected.includes(each.id))
      .map(({ id, message }) => `${result.scenario} ${id}: ${message}`);
  const isOpen = ['inconclusive', 'skipped'].includes(result.verdict);
  return {
    failures: [...beyond('violated', violates), ...result.leftovers],
    doubts: isOpen ? [`${result.scenario}: ${result.reason}`] : beyond('unknown', spoils),
  };
}

async function oneRun(lab, version) {
  await quietMoment();
  const folder = await mkdtemp(join(tmpdir(), `seatrial-${version}-`));
  const { dependencies, close } = dependenciesFor(builtInScenarios, {
    on: lab,
    cluster: { allow: ['kubelet-api'] },
    dependencies: { store: folderStore(folder) },
  });
  const began = Date.now();
  const { results } = (await runLocally(dependencies, {}).finally(close)).result;
  const surprises = results.map((result) => surprisesIn(result, version));
  const [failures, doubts] = ['failures', 'doubts'].map((kind) => surprises.flatMap((each) => each[kind]));
  const reruns = results.filter(({ flaky }) => flaky).map(({ scenario }) => `${scenario} passed only on a rerun`);
  const slowest = Math.max(...results.map(({ durationMs }) => durationMs));
  const took = `${Math.round((Date.now() - began) / 1000)} s, the slowest of ${results.length} ${Math.round(slowest / 1000)} s`;
  const remarks = [...failures, ...doubts, ...reruns];
  if (remarks.length > 0) remarks.push(`The evidence is in ${folder}`);
  else await rm(folder, { recursive: true });
  console.error([`${version}: ${took}`, ...remarks].join('\n  '));
  return { failures, doubts };
}

console.log(
  '| Version | Runs | With another failure or a leftover | With an inconclusive scenario |\n|---|---|---|---|',
);
await pLimit(Number(process.env.LABS ?? 1)).map(versions, async (version) => {
  const lab = await startLab({ lifetime: 'attached', kubeProxy: 'iptables', nodes: 3, version });
  const runs = await pLimit(AT_ONCE)
    .map(Array.from({ length: RUNS }), () => oneRun(lab, version))
    .finally(() => lab.stop());
  const [failed, doubtful] = ['failures', 'doubts'].map((kind) => runs.filter((run) => run[kind].length > 0).length);
  console.log(`| ${version} | ${runs.length} | ${failed} | ${doubtful} |`);
  if (failed > 0) process.exitCode = 1;
});
