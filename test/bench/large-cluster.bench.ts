// Memory, processor time and payloads on a cluster of NODES (5,000) nodes with ten pods each, and on a tenth of it.
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { get } from 'node:https';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import type { Cluster, Named } from '../../lib/kubernetes/client/client.ts';
import {
  NAMESPACES,
  NODES as NODE_KIND,
  PODS,
  type Pod,
  REPLICATION_CONTROLLERS,
} from '../../lib/kubernetes/objects/kinds.ts';
import { SCENARIO_LABEL } from '../../lib/kubernetes/objects/ownership.ts';
import { targetOf } from '../../lib/kubernetes/objects/target.ts';
import { startLab } from '../../lib/lab/lab.ts';
import type { Lab } from '../../lib/lab/lab-handle.ts';
import { FLEET } from '../../lib/workflow/machines.ts';
import { report } from './figures.ts';
import { connectTo, poller } from './lab-work.ts';
import { cpuOf, peakOf, startFunctions } from './measured-functions.ts';
import { nodeName, nodeOf } from './realistic-objects.ts';

/** This lab has no kube-proxy. */
const WITHOUT_SERVICES = [
  'concurrent-evictions',
  'terminal-pod-eviction',
  'eviction-budget',
  'unhealthy-pod-eviction',
  'kubelet-pod-cleanup',
];

const NODES = Number(process.env.NODES ?? 5000);
const SIZES = process.env.ONE_SIZE ? [NODES] : [NODES / 10, NODES];
const ONLY = new RegExp(process.env.ONLY ?? '');
const HOUR_MS = 3_600_000;
/** The others would evict or collect what has no kubelet and no owner. */
const CONTROLLERS = [
  ...['namespace', 'serviceaccount', 'root-ca-cert-publisher', 'disruption'],
  ...['deployment', 'replicaset', 'replicationcontroller', 'statefulset', 'job'],
];

const STRIDE = 250;

const functions = await startFunctions();

const scenarioRun = (name: string, params: object) => (stack) =>
  stack.run(name, { cluster: 'large', params: { [name]: params } });

/** By name, the cluster's configuration and what to run. */
async function workOn(lab: Lab): Promise<[string, object, (stack) => Promise<unknown>][]> {
  const kubectl = `${lab.kubectl} --kubeconfig ${lab.kubeconfig}`;
  const replacement = join(functions.dir, 'replacement.json');
  const node = nodeOf(0, 'replacement');
  await writeFile(
    replacement,
    JSON.stringify({ ...node, metadata: { name: 'replacement', labels: node.metadata.labels } }),
  );
  const upgraded = JSON.stringify({ status: { nodeInfo: { kubeletVersion: 'v1.34.2' } } });
  const hooks = {
    upgrade: `${kubectl} patch node replacement --subresource status --patch '${upgraded}'`,
    'remove-node': `${kubectl} delete --wait=false -n kube-node-lease node/$SEATRIAL_NODE lease/$SEATRIAL_NODE`,
    'restore-node': `${kubectl} create --validate=false -f ${replacement}`,
  };
  const only = (name: string) => `kubernetes.io/hostname=${name}`;
  return [
    [
      'The eviction scenarios and `kubelet-pod-cleanup`',
      { allow: ['kubelet-api'] },
      (stack) => stack.run(FLEET, { scenarios: WITHOUT_SERVICES }),
    ],
    ['`node-drain`', { allow: ['drain'], nodes: only('node-2') }, scenarioRun('node-drain', {})],
    [
      '`node-lease-deletion`',
      { allow: ['remove-node'], nodes: only(nodeName(0)), hooks },
      scenarioRun('node-lease-deletion', { hold: '20s' }),
    ],
    ['`workload-upgrade`', { allow: ['upgrade'], hooks }, scenarioRun('workload-upgrade', { hold: '10s' })],
    ['A sweep', {}, (stack) => stack.invoke('sweep', { task: 'sweep' })],
  ];
}

/** The garbage collector's one job here. The real one would also take every simulated pod, since none has an owner. */
async function collectGarbage(cluster: Cluster) {
  const { items } = await cluster.list(NAMESPACES, { labelSelector: `${SCENARIO_LABEL}=kubelet-pod-cleanup` });
  for (const namespace of items.map(({ metadata }) => metadata.name)) {
    const pods = (await cluster.list(PODS, { namespace })).items.filter(({ metadata }) => !metadata.deletionTimestamp);
    if ((await cluster.list(REPLICATION_CONTROLLERS, { namespace })).items.length > 0) continue;
    await Promise.all(pods.map((pod) => cluster.delete(PODS, targetOf(pod))));
  }
}

async function measureAt(nodes: number) {
  const lab = await startLab({ nodes: 2, lifetime: 'attached', kubeProxy: 'none' });
  const inLab = (...argv: unknown[]) =>
    lab.exec([process.execPath, join(functions.dir, 'etcd-writer.mjs'), ...argv.map(String)], { timeoutMs: HOUR_MS });
  const cluster = await connectTo(lab.kubeconfig);
  const collector = poller(1000, () => collectGarbage(cluster));
  try {
    await lab.restartControllerManager([`--controllers=${CONTROLLERS}`]);
    await fillCluster(cluster, inLab, nodes);
    inLab('beat', nodes).then(
      ({ stderr }) => console.error(stderr),
      () => undefined,
    );
    const figures = new Map();
    for (const [name, keys, work] of await workOn(lab)) {
      if (!ONLY.test(name)) continue;
      console.error(`${new Date().toISOString()} ${name} on ${nodes} nodes`);
      const reach = { kubeconfig: { path: lab.kubeconfig }, image: lab.image };
      const { outcome, invoked, payloadBytes } = await functions.measure({ ...reach, ...keys }, work);
      const faults = faultsIn(outcome);
      figures.set(name, { megabytes: peakOf(invoked), seconds: cpuOf(invoked), payloadBytes, faults });
      console.error(figures.get(name));
    }
    return figures;
  } finally {
    await collector.stop();
    cluster.close();
    await lab.stop();
  }
}

async function fillCluster(cluster: Cluster, inLab, nodes: number) {
  async function podsOn(node: string): Promise<Pod[]> {
    const query = { fieldSelector: `spec.nodeName=${node}`, resourceVersion: 0 };
    return (await cluster.json({ method: 'GET', path: '/api/v1/pods', query })).items;
  }

  async function fill(from: number, to: number) {
    const { stderr } = await inLab('fill', from, to);
    if (stderr) throw new Error(stderr);
    // The API server has to keep up, or it would drop its cache and list everything again.
    while ((await podsOn(nodeName(to - 1))).length < 10) await setTimeout(500);
    console.error(`${new Date().toISOString()} ${to} nodes`);
  }

  await fill(0, 5);
  const pods = await podsOn(nodeName(0));
  for (const { metadata } of pods) await saveProtobuf(cluster, metadata);
  for (let from = 5; from < nodes; from += STRIDE) await fill(from, Math.min(nodes, from + STRIDE));
  const samples = [await cluster.get(NODE_KIND, { name: nodeName(1) }), ...(await podsOn(nodeName(nodes - 1)))];
  console.error('Bytes of a node and its pods:', samples.map((each) => JSON.stringify(each).length).join());
  // Nothing would end the pods of the node that is to be drained and removed.
  for (const pod of pods.filter(({ metadata }) => metadata.namespace !== 'kube-system')) {
    await cluster.delete(PODS, targetOf(pod), { gracePeriodSeconds: 0 });
  }
}

async function saveProtobuf(cluster: Cluster, pod: Named) {
  const url = cluster.kubeConfig.getCurrentCluster().server + (await cluster.pathOf(PODS, pod));
  const options = { ...(await cluster.connection()), headers: { accept: 'application/vnd.kubernetes.protobuf' } };
  const [response] = await once(get(url, options), 'response');
  await writeFile(join(functions.dir, `${pod.name}.protobuf`), response);
}

/** Figures count only if the work was done: for a run, if it passed. */
function faultsIn({ results, clusters }): string[] {
  if (!results) return clusters.flatMap(({ error }) => error ?? []);
  return results
    .filter(({ verdict, cleanup }) => verdict !== 'passed' || cleanup !== 'complete')
    .map(({ scenario, verdict, reason, leftovers }) => `${scenario} ${verdict}: ${reason ?? ''} ${leftovers}`);
}

try {
  const all = [];
  for (const nodes of SIZES) all.push(await measureAt(nodes));
  const [small, large] = [all[0], all.at(-1)];
  const text = ({ megabytes, seconds, payloadBytes }) =>
    `${megabytes} MB, ${seconds.toFixed(1)} s of processor time, payloads up to ${payloadBytes} bytes`;
  for (const [name, full] of large) {
    const tenth = small.get(name);
    const faults = [...tenth.faults, ...full.faults];
    report({
      what: `${name} on ${NODES.toLocaleString('en')} nodes and ${(10 * NODES).toLocaleString('en')} pods`,
      measured: [text(full), ...faults].join('; '),
      baseline: `A tenth: ${text(tenth)}`,
      target: 'Under 200 MB and 8 KiB; at most 10 times the time',
      met:
        faults.length === 0 && full.megabytes < 200 && full.payloadBytes < 8192 && full.seconds <= 10 * tenth.seconds,
    });
  }
} finally {
  await functions.stop();
}
