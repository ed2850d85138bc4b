// npm run soak [-- RUNS]: the harmless scenarios through a bad network, on a healthy lab and on a faulty one.
import { startLab } from '../../lib/lab/lab.ts';
import { soak } from './bad-network.ts';

const runs = Number(process.argv[2] ?? 100);
const lab = await startLab({ lifetime: 'attached', kubeProxy: 'none', nodes: 2, onProgress: console.error });

function onResult({ verdict, results }, seed) {
  const expected = seed.startsWith('faulty') ? 'failed' : 'passed';
  const odd = results.filter((result) => result.verdict !== expected || result.flaky || result.cleanup !== 'complete');
  console.error(
    `${seed}: ${verdict}`,
    ...odd.map((each) => `\n  ${each.scenario} ${each.verdict} ${each.reason} ${each.leftovers}`),
  );
}

function tally(all) {
  const count = (items, verdict) => items.filter((each) => each.verdict === verdict).length;
  const scenarios = all.flatMap(({ results }) => results);
  const counts = (items) =>
    Object.fromEntries(['passed', 'failed', 'inconclusive'].map((verdict) => [verdict, count(items, verdict)]));
  return {
    runs: counts(all),
    scenarios: counts(scenarios),
    leftovers: scenarios.flatMap(({ leftovers }) => leftovers).length,
  };
}

try {
  const healthy = tally(await soak(lab, { runs, faulty: false, onResult }));
  console.log('healthy', JSON.stringify(healthy));
  const faulty = tally(await soak(lab, { runs, faulty: true, onResult }));
  console.log('faulty', JSON.stringify(faulty));
  const isGood = healthy.runs.failed === 0 && healthy.runs.passed >= 0.95 * runs && faulty.scenarios.passed === 0;
  process.exitCode = isGood && healthy.leftovers + faulty.leftovers === 0 ? 0 : 1;
} finally {
  await lab.stop();
}
