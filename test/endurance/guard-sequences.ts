// npm run guard-sequences [-- COUNT]: generated sequences of ordinary work and outages on the lab, each beside a real
// workload-guard. SEED is the first one's seed, and AT_ONCE how many share the lab.
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { startLab } from '../../lib/lab/lab.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import { runLocally } from '../../lib/workflow/run-locally.ts';
import { labApi } from '../generated/lab-api.ts';
import { LAB_NODES, labClusters } from '../generated/lab-cluster.ts';
import { startNetwork } from '../generated/lab-network.ts';
import { playOf } from '../generated/play.ts';
import { accountOf, scoreboard } from '../generated/score.ts';
import { simulate } from '../generated/simulate.ts';
import { namedNamespaces, ON_THE_LAB, storyOf } from '../generated/story.ts';
import { dependenciesFor } from '../support/trials.ts';

const count = Number(process.argv[2] ?? 100);
const firstSeed = Number(process.env.SEED ?? 1);
const atOnce = Number(process.env.AT_ONCE ?? 8);
const MOST_TRIES = 3;
const SET_UP_MS = 120_000;
/** So that no pod became ready in the second in which the guard starts. */
const AGE_MS = 1500;

const lab = await startLab({
  lifetime: 'attached',
  kubeProxy: 'none',
  nodes: LAB_NODES.length,
  onProgress: console.error,
});
const api = labApi(lab.kubeconfig);

/** The guard does not run the sequence as its hook, since a hook takes the disruption lock and they would queue. */
function startGuard(story, kubeconfig, holdMs) {
  let onStarted;
  const started = new Promise((resolve) => {
    onStarted = resolve;
  });
  const progress = (event) => /^guarding /.test(event.message) && onStarted();
  const options = { on: { image: lab.image, kubeconfig }, dependencies: { progress } };
  const { dependencies, close } = dependenciesFor(builtInScenarios, options);
  const all = {
    namespaces: namedNamespaces(story).join(),
    selector: story.selector,
    grace: `${story.graceMs / 1000}s`,
    deadline: `${story.deadlineMs / 1000}s`,
    hold: `${holdMs / 1000}s`,
  };
  const params = { 'workload-guard': Object.fromEntries(Object.entries(all).filter(([, value]) => value)) };
  // Its own machine, which does not rerun a missed deadline.
  const result = runLocally(dependencies, { cluster: 'lab', params }, { machine: 'workload-guard' })
    .then((run) => run.result.results[0])
    .finally(close);
  return { started: Promise.race([started, result]), result };
}

/** Resolves to the guard's result, or to how the sequence did not come out as constructed. */
async function attempt(story, tries, clusterFor) {
  const errors = [];
  const network = await startNetwork(lab.kubeconfig, api);
  const cluster = clusterFor(story, network, (error) => errors.push(error.message));
  const play = playOf(story, cluster);
  async function endsWithin(ms, generator) {
    const [hasEnded, end] = [play.spawn(generator), Date.now() + ms];
    while (!hasEnded() && errors.length === 0 && Date.now() < end) await sleep(50);
    return hasEnded();
  }
  try {
    if (!(await endsWithin(SET_UP_MS, play.before(AGE_MS)))) return { deviations: [...errors, 'it was not set up'] };
    // The simulation tells about how long the sequence takes. A real cluster on a small machine is slower.
    const holdMs = 1000 * Math.ceil((tries * (1.4 * simulate(story).playedMs + 10_000)) / 1000);
    const guard = startGuard(story, network.kubeconfig, holdMs);
    await guard.started;
    if (!(await endsWithin(holdMs, play.underGuard()))) errors.push("it did not end within the guard's hold");
    const result = await guard.result;
    return { result, deviations: errors.length > 0 ? errors : play.deviations() };
  } finally {
    await Promise.all([cluster.close(), network.close()]);
  }
}

try {
  const clusterFor = await labClusters(lab, api);
  const board = scoreboard();
  const seeds = Array.from({ length: count }, (_, index) => firstSeed + index);
  let [repeated, abandoned] = [0, 0];

  await pLimit(atOnce).map(seeds, async (seed) => {
    for (let tries = 1; tries <= MOST_TRIES; tries++) {
      const story = storyOf(seed, ON_THE_LAB, `story-${seed}-try-${tries}`);
      const { result, deviations } = await attempt(story, tries, clusterFor);
      if (deviations.length === 0) {
        const disagreement = board.add(story, result);
        console.error(`seed ${seed}: ${story.truth}, interruption ${story.interruption}: ${result.verdict}`);
        if (disagreement) console.error(`WRONG: ${disagreement}`);
        if (disagreement || result.verdict === 'inconclusive') console.error(accountOf(story, result));
        return;
      }
      console.error(`seed ${seed} did not come out as constructed: ${deviations.join('; ')}`);
      if (tries < MOST_TRIES) repeated++;
    }
    abandoned++;
  });

  console.log(board.table());
  console.log(`Wrong verdicts: ${board.disagreements.length}`);
  console.log(`Not as constructed: ${repeated} tries were run again, and ${abandoned} sequences given up`);
  process.exitCode = board.disagreements.length === 0 && abandoned === 0 && board.figures().withoutGap < 0.05 ? 0 : 1;
} finally {
  api.close();
  await lab.stop();
}
