// What the network checks cost: node-network's time, a prober's processor time, and a long guard's storage.
import { systemClock } from '../../lib/base/clock.ts';
import { deploySampleApp } from '../../lib/lab/sample-app.ts';
import { nodeNetwork } from '../../lib/scenarios/node-network/scenario.ts';
import { trafficGuard } from '../../lib/scenarios/traffic-guard/scenario.ts';
import { apply, kubectl } from '../support/lab.ts';
import { runTrial } from '../support/trials.ts';
import { median, report } from './figures.ts';
import { onBench } from './lab-work.ts';

const seconds = (ms: number) => `${(ms / 1000).toFixed(2)} s`;

async function passing(scenario, options) {
  const trial = await runTrial(scenario, options);
  if (trial.result.verdict !== 'passed')
    throw new Error(`${scenario.name} was ${trial.result.verdict}: ${trial.result.reason}`);
  return trial;
}

async function verdictTime(lab) {
  const rounds = [];
  while (rounds.length < 5) {
    const started = Date.now();
    let verdictMs = 0;
    async function around(event, invoke) {
      const answer = await invoke();
      if (event.task === 'judge') verdictMs = Date.now() - started;
      return answer;
    }
    const { result } = await passing(nodeNetwork, { on: lab, around });
    rounds.push({ verdictMs, startMs: result.timings['pods-start'] });
  }
  const [verdictMs, startMs] = ['verdictMs', 'startMs'].map((key) => median(rounds.map((round) => round[key])));
  report({
    what: '`node-network`, from its start to its verdict',
    measured: seconds(verdictMs),
    baseline: `Its pods start in ${seconds(startMs)}`,
    target: 'At most 1.5 times that, and 2 s',
    met: verdictMs <= 1.5 * startMs + 2000,
  });
}

/** Of all the pod's processes, and of those that they have waited for. A tick is 10 ms. */
const CPU_TICKS = `cat /proc/[0-9]*/stat 2>/dev/null | awk '{ n += $14 + $15 + $16 + $17 } END { print n }'`;

/** One Service and cluster DNS, at 10 requests a second each. */
async function proberLoad(lab) {
  let share: Promise<number> | undefined;
  async function measure() {
    const path = 'jsonpath={.items[0].metadata.namespace} {.items[0].metadata.name}';
    const pod = (await kubectl(lab, 'get', 'pods', '-A', '-l', 'seatrial.dev/role=prober', '-o', path)).split(' ');
    const read = async () => ({
      ms: 10 * Number(await kubectl(lab, 'exec', '-n', ...pod, '--', 'sh', '-c', CPU_TICKS)),
      at: Date.now(),
    });
    const before = await read();
    await systemClock.sleep(30_000);
    const after = await read();
    return (after.ms - before.ms) / (after.at - before.at);
  }
  const around = (event, invoke) => {
    if (event.step?.startsWith('Record through')) share ??= measure();
    return invoke();
  };
  await passing(trafficGuard, { on: lab, params: { namespaces: 'shop', hold: '35s' }, around });
  const measured = await share;
  report({
    what: 'A prober at 20 requests a second',
    measured: `${(100 * measured).toFixed(1)}% of a core`,
    target: 'Under 10%',
    met: measured < 0.1,
  });
}

const [HOLD_S, SIX_HOURS_S] = [305, 6 * 3600];

/** The hold spans one hand-off. What it adds to the timeline, which is less than runs differ by, is carried on to six hours. */
async function storage(lab) {
  const spec = { selector: { app: 'web' }, ports: [{ port: 8080 }] };
  const more = Array.from({ length: 48 }, (_, index) => ({ namespace: 'shop', name: `web-${index}` }));
  await apply(lab, ...more.map((metadata) => ({ apiVersion: 'v1', kind: 'Service', metadata, spec })));
  const params = { namespaces: 'shop', hold: `${HOLD_S}s`, respond: '3s' };
  const { store } = await passing(trafficGuard, { on: lab, params });
  async function bytesOf(keys: string[]) {
    const documents = await Promise.all(keys.map((key) => store.get(key)));
    return documents.reduce((sum, { body }) => sum + Buffer.byteLength(body), 0);
  }
  const keys = await store.list('');
  const [all, held] = [await bytesOf(keys), await bytesOf(keys.filter((key) => key.includes('-record-through-')))];
  if (held === 0) throw new Error(`None of these keys is of the hold: ${keys.join(', ')}`);
  const bytes = all + held * (SIX_HOURS_S / HOLD_S - 1);
  report({
    what: '`traffic-guard` on 50 targets: what 6 hours store, from a run of 5 minutes',
    measured: `${(bytes / 1e6).toFixed(2)} MB`,
    target: 'Under 5 MB',
    met: bytes < 5e6,
  });
}

await onBench(3, async ({ lab }) => {
  await verdictTime(lab);
  await deploySampleApp(lab);
  await proberLoad(lab);
  await storage(lab);
});
