// daemonset-upgrade on the lab, waiting 12 hours for its upgrade. The hours are skipped, and the upgrade is a new /version.
import { memoryOf } from '../../infra/stack/sizes.ts';
import { systemClock } from '../../lib/base/clock.ts';
import { MINUTE } from '../../lib/base/duration.ts';
import { configSchema } from '../../lib/config/config.ts';
import { startLab } from '../../lib/lab/lab.ts';
import { openConnections } from '../../lib/run/execute/connections.ts';
import { providersFor } from '../../lib/run/execute/providers-for.ts';
import { SLICE_MS } from '../../lib/run/task.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import { countingBucket } from './bucket.ts';
import { report } from './figures.ts';
import { metered } from './meter.ts';
import { bill, dollars, itemised } from './prices.ts';
import { skippingClock } from './skipping-clock.ts';

const SCENARIO = 'daemonset-upgrade';
const HOURS = 12;
const MOST_EVENTS = 25_000;

const lab = await startLab({ lifetime: 'attached', kubeProxy: 'none', nodes: 1 });
const connections = openConnections(systemClock);
const ended = new AbortController();
try {
  const { clock, minding, skipTo } = skippingClock();
  const bucket = countingBucket('seatrial');
  const params = { [SCENARIO]: { timeout: `${HOURS + 1}h` } };
  const config = configSchema.parse({
    clusters: [{ name: 'lab', image: lab.image, kubeconfig: { path: lab.kubeconfig }, params }],
  });
  let upgradeAt: number | undefined;

  /** Requests to a cluster are not billed, so in the skipped hours each of the few kinds is really sent only once. */
  const answers = new Map<string, Promise<unknown>>();
  const repeatingWhileSkipped =
    (send) =>
    (...args) => {
      if (upgradeAt === undefined || clock.now() >= upgradeAt) return send(...args);
      const key = JSON.stringify([send.name, ...args.slice(0, 2)]);
      if (!answers.has(key)) answers.set(key, send(...args));
      return answers.get(key);
    };

  const stack = metered({
    ...{ catalogue: builtInScenarios, config, store: bucket.store, clock, origin: 'aws', sliceMs: SLICE_MS },
    providers: (cluster) => providersFor(cluster, 'aws'),
    async connect(given) {
      const cluster = await connections.connect(given);
      const [get, patch, ask] = [cluster.get, cluster.patch, cluster.json].map(repeatingWhileSkipped);
      const json = async (request) => {
        const answer = await ask(request);
        const isUpgraded = request.path === '/version' && clock.now() >= upgradeAt;
        return isUpgraded ? { ...answer, gitVersion: answer.gitVersion.replace(/\.\d+$/, '.99') } : answer;
      };
      return minding({ ...cluster, get, patch, json });
    },
    progress({ type, step, result }) {
      if (type === 'finished') console.error(`${result.verdict} ${result.reason}`);
      if (type === 'step' && !upgradeAt) console.error(step);
      if (step !== 'Live through the upgrade' || upgradeAt) return;
      upgradeAt = clock.now() + HOURS * 60 * MINUTE;
      // All but the last seconds of the hold that follows the upgrade, since it ends by draining real watches.
      void skipTo(upgradeAt + 1.9 * MINUTE, ended.signal);
    },
  });
  const { status, historyEvents } = await stack.execute(SCENARIO, { cluster: 'lab' });
  const usage = stack.take();
  const memory = memoryOf(config);
  const cost = bill(usage, bucket.take(), { memoryMb: (name) => memory[name], retention: config.stack.retention });
  const { ms, longestMs } = usage.functions.upgrade;
  report({
    what: `History of ${SCENARIO} over a wait of ${(ms / 60 / MINUTE).toFixed(1)} hours`,
    measured: `${historyEvents} events, ${status}; longest invocation ${Math.round(longestMs / 1000)} s`,
    target: `Under ${MOST_EVENTS.toLocaleString('en')}`,
    met: status === 'SUCCEEDED' && historyEvents < MOST_EVENTS && ms >= HOURS * 60 * MINUTE,
  });
  report({
    what: `Cost of that wait, at ${memory.upgrade} MB`,
    measured: `${dollars(cost.total, 2)}: ${itemised(cost.parts, 3)}. ${cost.counts}`,
  });
} finally {
  ended.abort();
  await connections.close();
  await lab.stop();
}
