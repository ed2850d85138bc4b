// Runs inside the lab, and writes to its etcd, from which the real API server serves. That costs a fraction of what
// creating the objects through the API would. Arguments: fill FROM TO, or beat NODES; both count nodes.
import { existsSync, readFileSync } from 'node:fs';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { type App, leaseOf, nodeName, nodeOf, podOf } from './realistic-objects.ts';

const FOLDERS = { Node: 'minions', Pod: 'pods', Lease: 'leases' };
const PER_TRANSACTION = 50;
const [RENEWAL_MS, RENEWALS_PER_HEARTBEAT] = [10_000, 30];
const base64 = (plain: string) => Buffer.from(plain, 'latin1').toString('base64');

function keyOf({ kind, metadata: { namespace, name } }) {
  return base64(['/registry', FOLDERS[kind], namespace, name].filter(Boolean).join('/'));
}

function* differences(model, other): Generator<[string, string]> {
  if (model === other) return;
  if (typeof model === 'object') for (const key in model) yield* differences(model[key], other[key]);
  else if (model.length === other.length) yield [model, other];
  else throw new Error(`${other} is not as long as ${model}`);
}

/** The first node's pods, once the benchmark has saved some as the API server encodes them. */
const models = machineOf(0).flatMap((pod) => {
  const file = new URL(`${pod.metadata.name}.protobuf`, import.meta.url);
  return existsSync(file) ? { pod, bytes: readFileSync(file, 'latin1') } : [];
});

/**
 * The API server reads JSON from etcd too, but far more slowly than its own protobuf, and a list by node reads every pod.
 * So a pod is a model's bytes, with strings of the same length swapped in.
 */
function encode(object): string {
  const ownerOf = ({ metadata }) => metadata.ownerReferences?.[0].kind;
  const model = models.find(({ pod }) => ownerOf(pod) === ownerOf(object));
  if (!model) return JSON.stringify(object);
  const swaps = [...new Map(differences(model.pod, object))].sort(([a], [b]) => b.length - a.length);
  return swaps.reduce((bytes, [was, is]) => bytes.replaceAll(was, is), model.bytes);
}

function put(objects, compare = []): Promise<void> {
  const success = objects.map((each) => ({ requestPut: { key: keyOf(each), value: base64(encode(each)) } }));
  return new Promise((resolve, reject) => {
    request('http://127.0.0.1:2379/v3/kv/txn', { method: 'POST' }, (response) => {
      text(response).then((body) => (response.statusCode === 200 ? resolve() : reject(new Error(body))), reject);
    })
      .on('error', reject)
      .end(JSON.stringify({ compare, success }));
  });
}

/** A node, its Lease, two daemons of kube-system and eight pods of Deployments. */
function machineOf(index: number) {
  const pods = Array.from({ length: 10 }, (_, slot) => {
    const group = slot * 1000 + Math.floor(index / 25);
    const app: App =
      slot < 2
        ? { kind: 'DaemonSet', namespace: 'kube-system', name: `agent-${slot}` }
        : { kind: 'Deployment', namespace: `team-${10 + (group % 50)}`, name: `service-${group}` };
    return podOf(app, index * 10 + slot, nodeName(index));
  });
  return [nodeOf(index), leaseOf(nodeName(index)), ...pods];
}

async function fill(from: number, to: number) {
  for (let index = from; index < to; index += 5) await put([0, 1, 2, 3, 4].flatMap((next) => machineOf(index + next)));
}

/** As kubelets do: each Lease every 10 s, and each Node every 5 minutes. Node 0 is silent once its Lease is deleted. */
async function beat(nodes: number) {
  for (let round = 0; ; round++) {
    const began = Date.now();
    const first = leaseOf(nodeName(0));
    await put([first], [{ key: keyOf(first), target: 'VERSION', result: 'GREATER', version: 0 }]);
    for (let from = 1; from < nodes; from += PER_TRANSACTION) {
      const indices = Array.from({ length: Math.min(PER_TRANSACTION, nodes - from) }, (_, next) => from + next);
      const due = indices.filter((index) => (index + round) % RENEWALS_PER_HEARTBEAT === 0);
      const now = new Date().toISOString().replace(/\.\d+/, '');
      await put([
        ...indices.map((index) => leaseOf(nodeName(index))),
        ...due.map((index) => nodeOf(index, undefined, now)),
      ]);
      await setTimeout(Math.max(0, began + (RENEWAL_MS * (from + indices.length)) / nodes - Date.now()));
    }
  }
}

const [command, first, second] = process.argv.slice(2);
await (command === 'fill' ? fill(Number(first), Number(second)) : beat(Number(first)));
