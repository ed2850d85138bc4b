import { systemClock } from '../../lib/base/clock.ts';
import { hasNewViolation } from '../../lib/engine/judging/result.ts';
import { SUCCEEDED } from '../../lib/engine/providers.ts';
import { isGuard, isRetained } from '../../lib/engine/trial/scenario-kinds.ts';
import { labProviders } from '../../lib/lab/lab-providers.ts';
import { startProvisioner } from '../../lib/lab/provisioner.ts';
import { concurrentEvictions } from '../../lib/scenarios/concurrent-evictions/scenario.ts';
import { daemonsetUpgrade } from '../../lib/scenarios/daemonset-upgrade/scenario.ts';
import { evictionBudget } from '../../lib/scenarios/eviction-budget/scenario.ts';
import { jobLifecycle } from '../../lib/scenarios/job-lifecycle/scenario.ts';
import { kubeletPodCleanup } from '../../lib/scenarios/kubelet-pod-cleanup/scenario.ts';
import { kubeletRestart } from '../../lib/scenarios/kubelet-restart/scenario.ts';
import { nodeDrain } from '../../lib/scenarios/node-drain/scenario.ts';
import { nodeLeaseDeletion } from '../../lib/scenarios/node-lease-deletion/scenario.ts';
import { nodeNetwork } from '../../lib/scenarios/node-network/scenario.ts';
import { nodeRotation } from '../../lib/scenarios/node-rotation/scenario.ts';
import { podLifecycle } from '../../lib/scenarios/pod-lifecycle/scenario.ts';
import { serviceEndpoints } from '../../lib/scenarios/service-endpoints/scenario.ts';
import { terminalPodEviction } from '../../lib/scenarios/terminal-pod-eviction/scenario.ts';
import { trafficGuard } from '../../lib/scenarios/traffic-guard/scenario.ts';
import { unhealthyPodEviction } from '../../lib/scenarios/unhealthy-pod-eviction/scenario.ts';
import { volumeReattach } from '../../lib/scenarios/volume-reattach/scenario.ts';
import { workloadGuard } from '../../lib/scenarios/workload-guard/scenario.ts';
import { upgradeCanary } from '../../lib/scenarios/workload-upgrade/canary/scenario.ts';
import { workloadUpgrade } from '../../lib/scenarios/workload-upgrade/scenario.ts';
import { sweep } from '../../lib/sweep/tasks.ts';
import { runLocally } from '../../lib/workflow/run-locally.ts';
import { startFaultProxy } from '../support/fault-proxy.ts';
import { conflictOnEviction, evictionIgnoresBudget, kubeletKeepsListing } from '../support/faults.ts';
import { kubectl } from '../support/lab.ts';
import { openShop } from '../support/shop.ts';
import { dependenciesFor } from '../support/trials.ts';
import { type CrashPoint, killable } from './killable.ts';

/** The one 409 may be lost with the invocation that got it. */
function oneConflict() {
  let given = false;
  return (exchange) => {
    const reply = given ? undefined : conflictOnEviction('pod-1')(exchange);
    given ||= reply !== undefined;
    return reply;
  };
}

/** Moves one kubelet to the other of two versions, so that every run has an upgrade to see. */
function providersOn(lab) {
  const providers = labProviders(lab);
  const run = async () => {
    const now = await kubectl(lab, 'get', 'node', 'node-1', '-o', 'jsonpath={.status.nodeInfo.kubeletVersion}');
    await lab.upgradeNode('node-1', now === 'v1.34.3' ? '1.33.4' : '1.34.3');
    return SUCCEEDED;
  };
  return { ...providers, hook: (name) => (name === 'upgrade' ? { mayOnlyStart: false, run } : providers.hook(name)) };
}

const CLUSTER = {
  allow: ['kubelet-api', 'restart', 'drain', 'remove-node', 'upgrade'],
  nodes: 'kubernetes.io/hostname=node-2',
};

/** Every scenario that the plain lab runs. A case with a `fault` or an `upstreamBug` must fail, and the others pass. */
export const CASES = [
  { scenario: concurrentEvictions, params: { pods: 2 } },
  { scenario: terminalPodEviction },
  { scenario: evictionBudget, params: { hold: '1s' } },
  { scenario: unhealthyPodEviction, params: { linger: '5s' } },
  { scenario: kubeletPodCleanup, params: { pods: 2, nodes: 1 } },
  { scenario: nodeNetwork },
  // Six at once would be 84 pods starting on one node.
  { scenario: podLifecycle, needsLabAlone: true },
  { scenario: jobLifecycle, createsLater: /^create Job/ },
  { scenario: volumeReattach, createsLater: /^create Pod reader/ },
  // With six at once on 2 cores, kube-proxy can take 8 s to drop an endpoint, so preStop cannot be shortened.
  { scenario: serviceEndpoints, params: { deadline: '12s', nodes: 2 }, upstreamBug: true },
  { scenario: concurrentEvictions, params: { pods: 2 }, fault: oneConflict },
  { scenario: terminalPodEviction, fault: () => evictionIgnoresBudget },
  {
    scenario: kubeletPodCleanup,
    params: { pods: 2, nodes: 1, deadline: '3s' },
    fault: () => kubeletKeepsListing('node-1'),
  },
  { scenario: workloadUpgrade, params: { hold: '2s', timeout: '40s' }, needsLabAlone: true },
  { scenario: upgradeCanary, isFirstNight: true, needsLabAlone: true },
  { scenario: upgradeCanary, params: { hold: '1s' }, needsLabAlone: true },
  { scenario: nodeDrain, params: { pods: 2 }, needsLabAlone: true },
  { scenario: nodeRotation, params: { settle: '1s' }, nodes: 'kubernetes.io/os=linux', needsLabAlone: true },
  {
    scenario: nodeRotation,
    params: { replace: true, settle: '1s', timeout: '30s', recovery: '2m' },
    needsLabAlone: true,
  },
  { scenario: kubeletRestart, params: { hold: '1s', deadline: '20s' }, upstreamBug: true, needsLabAlone: true },
  { scenario: nodeLeaseDeletion, params: { hold: '1s', timeout: '30s', recovery: '2m' }, needsLabAlone: true },
  { scenario: daemonsetUpgrade, params: { hold: '2s', timeout: '40s' }, needsLabAlone: true },
  {
    scenario: trafficGuard,
    params: { namespaces: 'shop', hold: '2s', baseline: '1s', rate: 1, respond: '5s', timeout: '40s' },
    needsLabAlone: true,
  },
  { scenario: workloadGuard, params: { namespaces: 'shop', hold: '2s', timeout: '40s' }, needsLabAlone: true },
];
export type Case = (typeof CASES)[number];

const verdictOf = ({ fault, upstreamBug, isFirstNight }: Case) =>
  isFirstNight ? 'skipped' : fault || upstreamBug ? 'failed' : 'passed';

export const nameOf = ({ scenario, params, fault, isFirstNight }: Case) =>
  `${scenario.name}${params?.replace ? ' (replace)' : ''}${fault ? ' (faulty)' : ''}${isFirstNight ? ' (first night)' : ''}`;

async function start(
  lab,
  { scenario, params = {}, fault, isFirstNight, nodes = CLUSTER.nodes }: Case,
  point: CrashPoint | undefined,
  retry: boolean,
) {
  if (isGuard(scenario)) await openShop(lab);
  const provisioner = scenario.claimsVolumes && (await startProvisioner(lab));
  const proxy = fault && (await startFaultProxy(lab.kubeconfig, fault()));
  const on = { image: lab.image, kubeconfig: (proxy ?? lab).kubeconfig };
  const real = dependenciesFor([scenario], {
    on,
    cluster: { ...CLUSTER, nodes },
    dependencies: { providers: () => providersOn(lab) },
  });
  if (isRetained(scenario) && !isFirstNight) {
    await runLocally(real.dependencies, { cluster: 'lab' }, { machine: scenario.name });
    await providersOn(lab).hook('upgrade').run();
  }
  const { dependencies, around, writes, state } = killable(real.dependencies, point);
  const ended = new Promise((resolve, reject) => {
    const diesForGood = (event, invoke) =>
      around(event, invoke).catch((error) =>
        state.killedAt ? new Promise(() => resolve(undefined)) : Promise.reject(error),
      );
    const input = { cluster: 'lab', params: { [scenario.name]: params } };
    runLocally(dependencies, input, { machine: scenario.name, around: retry ? around : diesForGood }).then(
      resolve,
      reject,
    );
  });
  const result = (await ended)?.result.results[0];
  if (retry && isRetained(scenario)) await sweep(real.dependencies, { evenRetained: true });
  const close = () => Promise.all([real.close(), proxy?.close(), provisioner?.stop()]);
  return { result, writes, killedAt: state.killedAt, real: real.dependencies, close };
}

/** One undisturbed run, to count its writes. */
export async function crashPointsOf(lab, each: Case): Promise<CrashPoint[]> {
  const { result, writes, close } = await start(lab, each, undefined, true);
  await close();
  if (result.verdict !== verdictOf(each))
    throw new Error(`${nameOf(each)} was ${result.verdict} with no crash: ${result.reason}`);
  return writes.flatMap((_, index) => (['before', 'after'] as const).map((when) => ({ write: index + 1, when })));
}

function repeatedProviderCalls(writes: string[]): string[] {
  const calls = writes.filter((write) => write.startsWith('provider'));
  return calls.filter((call, index) => calls.indexOf(call) < index).map((call) => `${call} was done twice`);
}

/** A retried step may ask again for a pod's eviction, by the same UID, but must never make a new pod to evict. */
function replacedTargets(writes: string[], { createsLater }: Case): string[] {
  const firstDisruption = writes.findIndex((write) => /^(POST .*eviction|delete ReplicationController)/.test(write));
  const late = firstDisruption < 0 ? [] : writes.slice(firstDisruption).filter((write) => write.startsWith('create'));
  return late.filter((write) => !createsLater?.test(write)).map((write) => `${write} came after the disruption`);
}

/** Kills the handler at the point and lets the workflow retry. Returns what is wrong. */
export async function crashWithRetry(lab, each: Case, point: CrashPoint) {
  const { result, writes, killedAt, close } = await start(lab, each, point, true);
  await close();
  const isFalseAlarm = !each.fault && hasNewViolation(result);
  const isRight = [verdictOf(each), 'inconclusive'].includes(result.verdict) && !isFalseAlarm;
  const wrong = isRight ? [] : [`the verdict was ${result.verdict}: ${result.reason}`];
  return {
    killedAt,
    verdict: result.verdict,
    reason: result.reason,
    faults: [...wrong, ...repeatedProviderCalls(writes), ...replacedTargets(writes, each), ...result.leftovers],
  };
}

/** What a run may change, in words that stay the same when it has been changed back. */
export async function stateOf(lab) {
  const get = async (...what) => JSON.parse(await kubectl(lab, 'get', ...what, '-o', 'json')).items;
  const [namespaces, nodes, locks, volumes] = await Promise.all([
    get('namespaces'),
    get('nodes'),
    get('leases', '-n', 'seatrial-system'),
    get('persistentvolumes'),
  ]);
  return [
    ...namespaces
      .map(({ metadata }) => `namespace ${metadata.name}`)
      .filter((line) => !/ (seatrial-system|shop)$/.test(line)),
    ...nodes.map(({ metadata, spec, status }) => {
      const ready = status.conditions.find(({ type }) => type === 'Ready').status;
      const marks = Object.keys({ ...metadata.labels, ...metadata.annotations }).filter((key) =>
        /^seatrial\.dev\/(?!lab-node)/.test(key),
      );
      return `node ${metadata.name} Ready=${ready} cordoned=${spec.unschedulable === true} ${marks}`;
    }),
    ...volumes.map(({ metadata }) => `volume ${metadata.name}`),
    ...locks.flatMap(({ spec }) => (spec.holderIdentity ? `lock held by ${spec.holderIdentity}` : [])),
  ];
}

export function differences(before: string[], after: string[]): string[] {
  return [
    ...after.filter((line) => !before.includes(line)).map((line) => `left: ${line}`),
    ...before.filter((line) => !after.includes(line)).map((line) => `lost: ${line}`),
  ];
}

/** Kills one run at each point for good, then sweeps with --force. Returns what is wrong. */
export async function crashAndSweep(lab, each: Case, points: CrashPoint[]) {
  const before = await stateOf(lab);
  const runs = await Promise.all(points.map((point) => start(lab, each, point, false)));
  // The dead invocations are known to be dead, so the sweep need not wait for them to notice.
  const clock = { now: systemClock.now, sleep: (ms, signal) => systemClock.sleep(ms === 12_000 ? 500 : ms, signal) };
  const { clusters } = await sweep({ ...runs[0].real, clock }, { force: true });
  await Promise.all(runs.map(({ close }) => close()));
  const stuck = clusters.flatMap(({ error, runs: swept }) => error ?? swept.flatMap(({ leftovers }) => leftovers));
  return {
    killedAt: runs.map(({ killedAt }) => killedAt),
    faults: [...stuck, ...differences(before, await stateOf(lab))],
  };
}
