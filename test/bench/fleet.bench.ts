// A bad night on a large fleet with a year of history, and on a tenth of it: fleet.bench.ts [CLUSTERS...]

import { findScenario } from '../../lib/config/find.ts';
import { indexHistories } from '../../lib/results/history/history-index.ts';
import { select } from '../../lib/run/plan/select.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import { FLEET } from '../../lib/workflow/machines.ts';
import { deployed } from '../support/scripted.ts';
import { packageWith } from '../support/stack/packaged.ts';
import { countingBucket, S3_LATENCY_MS } from './bucket.ts';
import { coldStart } from './cold-start.ts';
import { report } from './figures.ts';
import { metered } from './meter.ts';
import { metricsIn } from './prices.ts';
import { fleetConfig, seedYear, simulatedTasks } from './simulated-fleet.ts';
import { standIns } from './stand-ins.ts';

const SIZES = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [100, 1000];
const CONCURRENCY = 25;
const MOST = { events: 25_000, payloadKib: 256, resources: 500, templateBytes: 1e6, readsACheck: 7, readsARun: 200 };
/** At this much memory a function has a whole core. */
const MB_A_CORE = 1769;

const number = (value: number): string => Math.round(value).toLocaleString('en');

function reportTemplate(fleet: string, { template, ofType }) {
  const [resources, bytes] = [Object.keys(template.Resources).length, JSON.stringify(template).length];
  const policies = ofType('AWS::IAM::Role').map(({ Properties }) => JSON.stringify(Properties.Policies ?? '').length);
  report({
    what: `${fleet}: the packaged template`,
    measured: `${resources} resources, ${number(bytes)} bytes; largest inline policy ${number(Math.max(...policies))}`,
    target: `At most ${MOST.resources}, ${number(MOST.templateBytes)} and 10,240`,
    met: resources <= MOST.resources && bytes <= MOST.templateBytes && Math.max(...policies) <= 10_240,
  });
}

/** Its time on Lambda is taken as the time here, plus what its share of a core would add. */
function reportFunction(
  what: string,
  { MemorySize, Timeout },
  { wallMs, cpuMs, peakMb },
  did: string,
  isDone: boolean,
) {
  const seconds = (wallMs + cpuMs * Math.max(0, MB_A_CORE / MemorySize - 1)) / 1000;
  report({
    what,
    measured: `${number(seconds)} s (${number(cpuMs / 1000)} s of processor), ${number(peakMb)} MB; ${did}`,
    target: `Under ${Timeout} s and ${number(MemorySize)} MB`,
    met: isDone && seconds < Timeout && peakMb < MemorySize,
  });
}

/** A check reads its result, and its history to compare, to swap and to report. A failure takes 3 more, to look for a rerun. */
function reportReads(fleet: string, requests, checks: number) {
  const reads = requests.filter(({ verb }) => verb === 'GET');
  const ofChecks = reads.filter(({ key }) => /^history\/.+\/|\/1\/result\.json$|\/2\/\w+\.json$/.test(key)).length;
  const listings = requests.filter(({ verb }) => verb === 'LIST');
  const wide = listings.filter(({ key }) => !/^runs\/[\w-]+\/report\.html$/.test(key));
  const others = reads.length - ofChecks;
  report({
    what: `${fleet}: store reads for each regression check, reports included`,
    measured: `${(ofChecks / checks).toFixed(1)}, and ${others} for the run; ${wide.length} listings of more than one key`,
    target: 'Bounded; no listing of all history',
    met: ofChecks / checks <= MOST.readsACheck && others <= MOST.readsARun && wide.length === 0,
  });
}

async function night(size: number) {
  const fleet = `${number(size)} clusters`;
  const config = fleetConfig(size, CONCURRENCY);
  const stack = await packageWith(config);
  reportTemplate(fleet, stack);

  const bucket = countingBucket('seatrial');
  const services = standIns();
  const server = await bucket.serve(services.answer);
  const dependencies = deployed(builtInScenarios, config, { store: bucket.store });
  const scenarios = select(dependencies, {}).clusters[0].scenarios.map((name) => findScenario(builtInScenarios, name));
  seedYear(bucket, config.clusters, scenarios, Date.now());
  // As last night left it.
  await indexHistories(bucket.store, 'aws', []);

  async function packaged(name: string, event: object) {
    console.error(`${fleet}: ${name}`);
    const { Properties: properties } = stack.functionNamed(name);
    Object.assign(bucket, { latencyMs: S3_LATENCY_MS }).take();
    const answer = await coldStart({ properties, folder: stack.codeOf(properties), endpoint: server.endpoint, event });
    return { ...answer, properties, requests: bucket.take() };
  }

  const tasks = simulatedTasks(scenarios[0]);
  const busy = new Set<string>();
  let mostBusy = 0;
  let concluded;
  const { execute, take } = metered(dependencies, {
    ...tasks,
    async control(event) {
      if (event.task === 'plan-wave') mostBusy = Math.max(mostBusy, busy.add(event.cluster).size);
      const answer = await tasks.control(event, dependencies);
      if (answer.done) busy.delete(event.cluster);
      return answer;
    },
    async conclude(event) {
      concluded = await packaged('conclude', event);
      return concluded.payload;
    },
  });

  try {
    console.error(`${fleet}: workflows`);
    const { historyEvents, error } = await execute(FLEET, { scheduledTime: new Date().toISOString() });
    const { largestPayload, transitions } = take();
    const { results } = JSON.parse((await bucket.store.get(`runs/${concluded.payload.runId}/result.json`)).body);
    const judged = results.filter(({ verdict }) => verdict === 'passed' || verdict === 'failed').length;
    const checks = size * scenarios.length;
    report({
      what: `${fleet}: the fleet's execution (${number(judged)} results, ${number(transitions)} transitions in all)`,
      measured: `${number(historyEvents)} events; largest payload ${number(largestPayload / 1024)} KiB; ${mostBusy} clusters at once`,
      target: `Under ${number(MOST.events)} and ${MOST.payloadKib} KiB; at most ${CONCURRENCY}, as configured`,
      met:
        error === 'InvariantViolated' &&
        judged === checks &&
        historyEvents < MOST.events &&
        largestPayload < MOST.payloadKib * 1024 &&
        mostBusy <= CONCURRENCY,
    });
    reportReads(fleet, concluded.requests, checks);

    const metrics = metricsIn(
      concluded.log.filter((line) => line.startsWith('{"_aws"')).map((each) => JSON.parse(each)),
    );
    const page = (await bucket.store.get('fleet.html'))?.body ?? '';
    const { published } = services;
    const alerts = `${published.length} alert of ${number(published.join().length / 1024)} KiB`;
    const did = `${alerts}, ${number(metrics.size)} metrics, a fleet report of ${(page.length / 1e6).toFixed(1)} MB`;
    const { unreported } = concluded.payload;
    const isDone = published.length === 1 && unreported.length === 0;
    reportFunction(`${fleet}: \`conclude\``, concluded.properties, concluded, [did, ...unreported].join('. '), isDone);

    const swept = await packaged('sweep', { task: 'sweep' });
    const missed = swept.payload.clusters;
    if (missed.length > 0) console.error(missed[0]);
    const sweptDid = `${number(size - missed.length)} clusters swept, ${swept.requests.length} store requests`;
    reportFunction(`${fleet}: \`sweep\``, swept.properties, swept, sweptDid, missed.length === 0);
  } finally {
    server.close();
    await stack.remove();
  }
}

for (const size of SIZES) await night(size);
