// Cold starts of the packaged functions, beside a bundle of only middy and the S3 client: start-up.bench.ts [ROUNDS]
import { mkdir, readdir, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { BUNDLING, bundleHandler } from '../../infra/bundle.ts';
import { DEPLOYED_FUNCTIONS } from '../../infra/stack/function-roles.ts';
import { BEGIN } from '../../lib/engine/trial/begin.ts';
import { readCheckpoint, writeCheckpoint } from '../../lib/engine/trial/checkpoint.ts';
import { defaultParams } from '../../lib/engine/trial/scenario.ts';
import { functionFor } from '../../lib/run/function-names.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import { controlTasks } from '../../lib/workflow/control-tasks.ts';
import { deployed } from '../support/scripted.ts';
import { packageWith } from '../support/stack/packaged.ts';
import { countingBucket } from './bucket.ts';
import { coldStart } from './cold-start.ts';
import { median, report } from './figures.ts';
import { sum } from './prices.ts';

const ROUNDS = Number(process.argv[2] ?? 11);
const MOST_TIMES = 1.8;
const MOST_MB = 2.5;

const config = {
  schedule: 'cron(0 4 * * ? *)',
  timezone: 'Europe/Berlin',
  clusters: [{ name: 'staging', eks: { name: 'staging', region: 'eu-west-1' } }],
};
const stack = await packageWith(config);
const bucket = countingBucket('seatrial');
const server = await bucket.serve();
const dependencies = deployed(builtInScenarios, config, { store: bucket.store });

/** A step that its trial has finished, so that the answer takes one read, as the baseline's does. */
async function finishedStep(runsIn: string) {
  const stepOf = (scenario) =>
    scenario.steps(defaultParams(scenario)).find(({ allowance }) => functionFor(allowance) === runsIn);
  const scenario = builtInScenarios.find(stepOf);
  const step = runsIn === 'step' ? BEGIN : stepOf(scenario).name;
  const execution = { id: runsIn, machine: runsIn, startTime: new Date().toISOString() };
  const plan = { task: 'plan-trial', scenario: scenario.name, input: { cluster: 'staging' }, execution };
  const { trial } = await controlTasks(plan, dependencies);
  const steps = { [step]: { startedAt: 0, finished: true } };
  await writeCheckpoint(bucket.store, trial, { ...(await readCheckpoint(bucket.store, trial)), steps });
  return { task: 'step', trial, step };
}

try {
  const step = await finishedStep('step');
  const { runId } = step.trial;
  const events = {
    control: { task: 'plan-wave', runId, cluster: 'staging', wave: 0, machines: {} },
    step,
    'remove-node': await finishedStep('remove-node'),
    upgrade: await finishedStep('upgrade'),
    // There is no such run, so that this too takes one read.
    conclude: { task: 'conclude', runId: '20200101-000000-000000' },
    sweep: { task: 'execution-ended', executionArn: 'none of ours', input: '{}' },
  };
  for (const key of await bucket.store.list('open-runs/')) await bucket.store.delete(key);
  const handlers = DEPLOYED_FUNCTIONS.map((name) => {
    const { Properties: properties } = stack.functionNamed(name);
    return { name, properties, folder: stack.codeOf(properties), event: events[name], runs: [] };
  });

  async function bareHandler(name: string, plugins) {
    const folder = join(handlers[0].folder, '..', name);
    const { files } = await bundleHandler('test/bench/bare-handler.ts', { ...BUNDLING, plugins });
    await mkdir(folder);
    for (const [file, bytes] of Object.entries(files)) await writeFile(join(folder, file), bytes);
    const properties = { ...handlers[0].properties, Handler: 'bare-handler.handler' };
    return { properties, folder, event: { Bucket: 'bucket', Key: `seatrial/runs/${runId}/plan.json` }, runs: [] };
  }
  // The baseline imports Node's modules as any ES bundle does. The tuned one has our way of doing that too.
  const bare = await bareHandler(
    'bare',
    BUNDLING.plugins.filter(({ name }) => name !== 'lazy-built-ins'),
  );
  const tuned = await bareHandler('tuned', BUNDLING.plugins);

  for (let round = 0; round < ROUNDS; round++) {
    for (const each of [bare, tuned, ...handlers]) {
      each.runs.push(await coldStart({ ...each, endpoint: server.endpoint }));
      if (bucket.take().length === 0) throw new Error(`${each.properties.Handler} answered without the store`);
    }
  }

  async function figuresOf({ runs, folder }) {
    const sizes = await Promise.all((await readdir(folder)).map(async (file) => (await stat(join(folder, file))).size));
    const [wall, cpu] = ['wallMs', 'cpuMs'].map((key) => median(runs.map((run) => run[key])));
    const mb = sum(sizes) / 1e6;
    return { wall, cpu, mb, text: `${Math.round(wall)} ms, ${Math.round(cpu)} ms of processor, ${mb.toFixed(2)} MB` };
  }
  const [baseline, tunedBaseline] = [await figuresOf(bare), await figuresOf(tuned)];
  for (const handler of handlers) {
    const { wall, cpu, mb, text } = await figuresOf(handler);
    const timesOf = (other) => [wall / other.wall, cpu / other.cpu];
    const ratios = (other) =>
      `${timesOf(other)
        .map((each) => each.toFixed(2))
        .join(' and ')} times`;
    report({
      what: `Start-up of \`${handler.name}\`, and its package unzipped`,
      measured: `${text} (${ratios(baseline)}; ${ratios(tunedBaseline)} the tuned one)`,
      baseline: `${baseline.text}; tuned, ${tunedBaseline.text}`,
      target: `At most ${MOST_TIMES} times; under ${MOST_MB} MB`,
      met: Math.max(...timesOf(baseline)) <= MOST_TIMES && mb < MOST_MB,
    });
  }
} finally {
  server.close();
  await stack.remove();
}
