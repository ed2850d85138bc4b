import type { ScenarioResult } from '../../lib/engine/judging/result.ts';
import { defaultParams, type Scenario } from '../../lib/engine/trial/scenario.ts';
import { runReportKey, type TrialId, trialKey } from '../../lib/engine/trial/trial.ts';
import { advance } from '../../lib/results/history/advance.ts';
import { emptyHistory } from '../../lib/results/history/history-format.ts';
import { historyKey } from '../../lib/results/history/record-result.ts';
import { judgementKey } from '../../lib/run/conclude/results.ts';
import { runIdOf } from '../../lib/run/plan/run-plan.ts';
import { writeDocument } from '../../lib/store/documents.ts';
import { DAY_MS } from '../support/nights.ts';
import { TASKS } from './all-tasks.ts';

const NIGHTS = 365;
const ANY_CLUSTER = 'CLUSTER-NAME';
const times = <T>(count: number, make: (index: number) => T): T[] => Array.from({ length: count }, (_, at) => make(at));

/** Named as kubectl names EKS contexts. Every other cluster is in an account of its own, and every tenth has a secret. */
export function fleetConfig(size: number, concurrency: number) {
  const clusters = times(size, (index) => {
    const [name, account] = [`production-${index}`, index % 2 ? 444_455_550_000 + index : 111_122_223_333];
    const roleArn = index % 2 ? `arn:aws:iam::${account}:role/seatrial-reach` : undefined;
    const reach =
      index % 10 ? { eks: { name, region: 'eu-west-1', roleArn } } : { kubeconfig: { secret: `seatrial/${name}` } };
    return { name: `arn:aws:eks:eu-west-1:${account}:cluster/${name}`, ...reach };
  });
  const namePatterns = ['production-*', 'seatrial/production-*', 'arn:aws:iam::*:role/seatrial-reach'];
  return { schedule: 'cron(0 4 * * ? *)', concurrency, stack: { namePatterns }, clusters };
}

const pool = { kubelet: ['v1.33.4-eks-1a2b3c'], runtime: ['containerd://2.1.4'], osImage: ['Amazon Linux 2023.8'] };
const FINGERPRINT = {
  server: { version: 'v1.33.4-eks-1a2b3c', platform: 'linux/arm64' },
  nodePools: Object.fromEntries(times(4, (at) => [`pool-${at}`, { ...pool, kernel: ['6.12.40-63.114.amzn2023'] }])),
  addons: Object.fromEntries(
    times(10, (at) => [`addon-${at}`, [`602401143452.dkr.ecr.eu-west-1.amazonaws.com/eks/addon-${at}:v1.2.3`]]),
  ),
  webhooks: times(6, (at) => `webhook-${at}.example.com`),
};

function resultOf(id: TrialId, scenario: Scenario, startedAt: number, fails = false): ScenarioResult {
  const invariants = scenario.invariants(defaultParams(scenario)).map(({ id, guarantee, kind }, index) => ({
    ...{ id, guarantee, kind, message: guarantee, evidence: [] },
    verdict: fails && index === 0 ? 'violated' : 'held',
  }));
  return {
    ...{ ...id, key: trialKey(id), startedAt: new Date(startedAt).toISOString(), durationMs: 45_000, invariants },
    ...{ verdict: fails ? 'failed' : 'passed', reason: fails ? 'it was violated' : '', fingerprint: FINGERPRINT },
    ...{ cleanup: 'complete', leftovers: [], notes: [], timings: { 'pods ready': 4200, 'pods gone': 2100 } },
  };
}

/** A year of passes, through the real history logic, which is then copied to every cluster. */
export function seedYear(bucket, clusters: { name: string }[], scenarios: Scenario[], now: number) {
  const nights = times(NIGHTS, (night) => {
    const startedAt = now - (NIGHTS - night) * DAY_MS;
    return { startedAt, runId: runIdOf({ id: `${night}`, machine: '', startTime: new Date(startedAt).toISOString() }) };
  });
  for (const { runId } of nights) bucket.seed(runReportKey(runId), () => Buffer.from('<!doctype html>'));
  for (const scenario of scenarios) {
    let history = emptyHistory(ANY_CLUSTER, scenario.name);
    for (const { runId, startedAt } of nights) {
      const id = { runId, cluster: ANY_CLUSTER, scenario: scenario.name, attempt: 1 };
      history = advance(history, resultOf(id, scenario, startedAt)).history;
    }
    const text = JSON.stringify({ formatVersion: 1, ...history });
    for (const { name } of clusters)
      bucket.seed(historyKey(name, scenario.name), () => Buffer.from(text.replaceAll(ANY_CLUSTER, name)));
  }
}

/** Planning and storing are real. What would reach a cluster answers at once, and `regressed` fails on every cluster. */
export function simulatedTasks(regressed: Scenario) {
  return {
    ...TASKS,
    step: async ({ task }) => ({ step: { next: 'next' }, 'clean-up': { leftovers: [] } })[task] ?? {},
    async control(event, dependencies) {
      if (event.task !== 'judge') return TASKS.control(event, dependencies);
      const { trial } = event.state;
      const scenario = dependencies.catalogue.find(({ name }) => name === trial.scenario);
      const result = resultOf(trial, scenario, dependencies.clock.now(), scenario === regressed);
      await writeDocument(dependencies.store, judgementKey(trial), result);
      return { verdict: result.verdict };
    },
  };
}
