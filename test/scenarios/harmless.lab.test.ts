import { describe, expect, test } from 'vitest';
import { concurrentEvictions } from '../../lib/scenarios/concurrent-evictions/scenario.ts';
import { evictionBudget } from '../../lib/scenarios/eviction-budget/scenario.ts';
import { RUNNING_PODS } from '../../lib/scenarios/kubelet-pod-cleanup/invariants.ts';
import { SYSTEM_USAGE } from '../../lib/scenarios/kubelet-pod-cleanup/kubelets.ts';
import { kubeletPodCleanup } from '../../lib/scenarios/kubelet-pod-cleanup/scenario.ts';
import { terminalPodEviction } from '../../lib/scenarios/terminal-pod-eviction/scenario.ts';
import { faultProxy, status } from '../support/fault-proxy.ts';
import {
  budgetRefusesEveryEviction,
  conflictOnEviction,
  evictionIgnoresBudget,
  isEviction,
  isRunningPods,
  kubeletKeepsListing,
} from '../support/faults.ts';
import { kubectl, useLab } from '../support/lab.ts';
import { invariant, runTrial, verdicts } from '../support/trials.ts';

const lab = useLab({ nodes: 2 });

async function through(fault, scenario, { onTestFinished }, options = {}) {
  const proxy = await faultProxy(lab().kubeconfig, fault, onTestFinished);
  const trial = await runTrial(scenario, { on: { image: lab().image, kubeconfig: proxy.kubeconfig }, ...options });
  expect(trial.result).toMatchObject({ cleanup: 'complete', leftovers: [] });
  expect(await kubectl(lab(), 'get', 'namespaces', '-o', 'name')).not.toContain(trial.namespace);
  return trial;
}

const withKubelets = { cluster: { allow: ['kubelet-api'] } };

describe.concurrent('evictions', () => {
  test('one 409 fails concurrent-evictions, and the evidence is stored before clean-up', async (context) => {
    const { result, store } = await through(conflictOnEviction('pod-2'), concurrentEvictions, context, {
      params: { pods: 3 },
    });
    expect(result.verdict).toBe('failed');
    expect(verdicts(result)).toEqual({
      'no-conflicts': 'violated',
      'evictions-accepted': 'violated',
      'evicted-pods-gone': 'held',
    });
    expect(result.reason).toMatch(
      /^no-conflicts: the eviction of pod seatrial-\w+\/pod-2 on node-\d was answered 409 /,
    );
    const evidence = JSON.parse((await store.get(`${result.key}/evidence.json`)).body);
    expect(evidence).toMatchObject({
      formatVersion: 1,
      pods: [{ name: 'pod-2', state: 'Ready' }],
      logs: [{ pod: 'pod-2' }],
      missing: [],
    });
    expect(evidence.events).toContainEqual(expect.objectContaining({ object: 'Pod/pod-2', reason: 'Scheduled' }));
  });

  test('throttled evictions are tried again, with their grace period and UID, and pass', async (context) => {
    const asked = [];
    const throttleFirstTry = (exchange) => {
      if (!isEviction(exchange)) return undefined;
      const isFirst = !asked.some(({ metadata }) => metadata.name === exchange.body.metadata.name);
      asked.push(exchange.body);
      return isFirst ? { code: 429, body: 'Too many requests', headers: { 'retry-after': '1' } } : undefined;
    };
    const { result, store } = await through(throttleFirstTry, concurrentEvictions, context, { params: { pods: 3 } });
    expect(result).toMatchObject({ verdict: 'passed', reason: '' });
    expect(asked.length).toBeGreaterThanOrEqual(6);
    expect(asked[0].deleteOptions).toEqual({ gracePeriodSeconds: 30, preconditions: { uid: expect.any(String) } });
    expect(await store.get(`${result.key}/evidence.json`)).toBeUndefined();
  });

  test('evictions that ignore the budget fail eviction-budget', async (context) => {
    const { result } = await through(evictionIgnoresBudget, evictionBudget, context, { params: { hold: '0s' } });
    expect(verdicts(result)).toMatchObject({ 'budget-exact': 'violated', 'minimum-available': 'violated' });
    expect(result.reason).toContain('10 of 10 pods were deleted under a budget with room for 3');
  });

  test('evictions that ignore the budget fail terminal-pod-eviction', async (context) => {
    const { result } = await through(evictionIgnoresBudget, terminalPodEviction, context);
    expect(result.verdict).toBe('failed');
    expect(verdicts(result)).toMatchObject({ 'finished-pod-evicted': 'held', 'ready-pod-refused': 'violated' });
  });

  test('a budget that holds back a finished pod fails terminal-pod-eviction', async (context) => {
    const { result } = await through(budgetRefusesEveryEviction, terminalPodEviction, context, {
      params: { timeout: '2s' },
    });
    expect(verdicts(result)).toMatchObject({ 'finished-pod-evicted': 'violated', 'ready-pod-refused': 'held' });
  });

  test('denied evictions are inconclusive, with the remedy', async (context) => {
    const denied = (exchange) =>
      isEviction(exchange) ? status(403, 'Forbidden', 'User "x" cannot create resource "pods/eviction"') : undefined;
    const { result } = await through(denied, terminalPodEviction, context);
    expect(result).toMatchObject({
      verdict: 'inconclusive',
      reason: expect.stringContaining('cannot create resource "pods/eviction"'),
    });
    expect(result.remedy).toContain('Grant that permission');
  });
});

describe.concurrent('kubelet-pod-cleanup', () => {
  const few = { pods: 2 };

  test('each node gets its pods, some with exec probes, and its time and usage are recorded', async (context) => {
    const controllers = [];
    const observe = (exchange) => {
      if (exchange.method === 'POST' && exchange.path.endsWith('/replicationcontrollers'))
        controllers.push(exchange.body);
      // The lab's nodes have no cgroups of their own and so report no usage.
      const kubelet = { name: 'kubelet', cpu: { usageNanoCores: 25e6 }, memory: { workingSetBytes: 4096 } };
      const isSummary = exchange.path.endsWith('/node-1/proxy/stats/summary');
      return isSummary ? { code: 200, body: { node: { systemContainers: [kubelet, { name: 'pods' }] } } } : undefined;
    };
    const { result, timeline } = await through(observe, kubeletPodCleanup, context, { ...withKubelets, params: few });
    expect(verdicts(result)).toEqual({
      'pods-reach-runtime': 'held',
      'pods-leave-runtime': 'held',
      'pods-leave-api': 'held',
    });
    expect(Object.keys(invariant(result, 'pods-leave-runtime').measured)).toEqual(['node-1', 'node-2']);
    expect(controllers.filter(({ spec }) => spec.template.spec.containers[0].readinessProbe?.exec)).toHaveLength(2);
    for (const node of ['node-1', 'node-2']) {
      const counts = timeline.readings(RUNNING_PODS, node).flatMap(({ value }) => value.uids?.length ?? []);
      expect([Math.max(...counts), counts.at(-1)]).toEqual([2, 0]);
    }
    expect(timeline.readings(SYSTEM_USAGE, 'node-1')[0].value).toEqual([
      { process: 'kubelet', cores: 0.025, bytes: 4096 },
    ]);
  });

  test('a kubelet that keeps listing a pod fails', async (context) => {
    const params = { ...few, nodes: 1, deadline: '3s' };
    const { result } = await through(kubeletKeepsListing('node-1'), kubeletPodCleanup, context, {
      ...withKubelets,
      params,
    });
    expect(result.verdict).toBe('failed');
    expect(result.reason).toMatch(
      /^pods-leave-runtime: the kubelet of node-1 still listed plain-1-\w+, probed-1-\w+ .* after the delete request/,
    );
  });

  test.for([
    ['an error', status(503, 'ServiceUnavailable', 'error trying to reach service')],
    ['an empty answer', { code: 200, body: {} }],
    ['no answer', 'cut'],
  ])('a kubelet that gives %s once the pods are deleted is never a pass', async ([, reply], context) => {
    let deleted = false;
    const falls = (exchange) => {
      deleted ||= exchange.method === 'DELETE';
      return deleted && isRunningPods(exchange) ? reply : undefined;
    };
    const params = { ...few, nodes: 1, deadline: '2s' };
    const { result } = await through(falls, kubeletPodCleanup, context, { ...withKubelets, params });
    expect(result.verdict).not.toBe('passed');
    expect(invariant(result, 'pods-leave-runtime')).toMatchObject({
      verdict: 'unknown',
      message: expect.stringContaining('the kubelet of node-1 did not answer'),
    });
  });

  test('without kubelet-api no kubelet is asked, and the result says so', async (context) => {
    const asked = [];
    const watchKubelets = ({ path }) => void (path.includes('/proxy/') && asked.push(path));
    const { result } = await through(watchKubelets, kubeletPodCleanup, context, { params: { ...few, nodes: 1 } });
    expect([result.verdict, verdicts(result), asked]).toEqual(['passed', { 'pods-leave-api': 'held' }, []]);
    expect(result.notes).toContainEqual(expect.stringContaining('The runtime was not checked'));
  });
});
