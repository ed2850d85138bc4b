import { beforeAll, expect, onTestFinished, test } from 'vitest';
import type { Fault } from '../../lib/lab/faults/fault.ts';
import { openLab } from '../../lib/lab/lab.ts';
import { apply, kubectl, useLab } from '../support/lab.ts';
import { get, patiently, pod, runPods } from '../support/lab-probes.ts';
import { expectUnreachable, inWitness, serviceFor, startWitnesses } from './witnesses.ts';

const NODES = ['node-1', 'node-2', 'node-3'];
const lab = useLab({ nodes: 3, kubeProxy: 'iptables' });

beforeAll(async () => {
  // The faults are on the other two nodes, so none of them takes DNS away by chance.
  const patch = { spec: { template: { spec: { nodeName: 'node-3' } } } };
  await kubectl(lab(), 'patch', '-n', 'kube-system', 'deployment/coredns', '-p', JSON.stringify(patch));
  await startWitnesses(lab(), ...NODES);
  await kubectl(lab(), 'rollout', 'status', '-n', 'kube-system', 'deployment/coredns');
});

async function broken(fault: Fault): Promise<() => Promise<void>> {
  const mend = () => lab().mend(fault);
  onTestFinished(mend);
  await lab().break(fault);
  return mend;
}

const everyPath = (from, to) => ['pod', 'large', 'service'].map((path) => `${from} > ${path} ${to}`);
const idlePod = (name, node?) =>
  pod(name, node, { image: lab().image, command: ['sleep', '9999'] }, { terminationGracePeriodSeconds: 0 });
const untilReady = (name) => kubectl(lab(), 'wait', '--for=condition=Ready', '--timeout=200s', `pod/${name}`);

test.each<[Fault, string[]]>([
  [{ kind: 'connections-blocked', from: 'node-1', port: 53 }, ['node-1 > dns']],
  [{ kind: 'connections-blocked', from: 'node-1', to: 'node-2' }, everyPath('node-1', 'node-2')],
  [
    { kind: 'connections-blocked', to: 'node-2', reject: true },
    NODES.flatMap((from) => (from === 'node-2' ? ['node-2 > service node-2'] : everyPath(from, 'node-2'))),
  ],
  [
    { kind: 'route-lost', from: 'node-1', to: 'node-2' },
    [...everyPath('node-1', 'node-2'), ...everyPath('node-2', 'node-1')],
  ],
  [
    { kind: 'large-packets-dropped', node: 'node-2' },
    ['node-1', 'node-3'].flatMap((other) => [`${other} > large node-2`, `node-2 > large ${other}`]),
  ],
  [
    { kind: 'kube-proxy-stopped', node: 'node-1', flushRules: true },
    ['node-1 > dns', 'node-1 > api', ...NODES.map((to) => `node-1 > service ${to}`)],
  ],
  [{ kind: 'coredns-stopped' }, NODES.map((from) => `${from} > dns`)],
])('%j breaks that alone, until it is mended', async (fault, expected) => {
  const mend = await broken(fault);
  await expectUnreachable(lab(), expected);
  await mend();
  await expectUnreachable(lab(), []);
});

test('faults overlap, and another process can mend one of them', async () => {
  await broken({ kind: 'connections-blocked', from: 'node-1', port: 53, reject: true });
  await broken({ kind: 'connections-blocked', from: 'node-1', to: 'node-2', reject: true });
  await (await openLab(lab().dir)).mend({ reject: true, port: 53, from: 'node-1', kind: 'connections-blocked' });
  await expectUnreachable(lab(), everyPath('node-1', 'node-2'));
});

test('a stopped kube-proxy keeps its rules, misses a new Service, and outlasts a restart of the kubelet', async () => {
  const mend = await broken({ kind: 'kube-proxy-stopped', node: 'node-1' });
  await lab().restartKubelet('node-1');
  await apply(lab(), serviceFor('late', 'node-3'));
  const { clusterIP } = (await get(lab(), 'service', 'late')).spec;
  const ask = (node) => inWitness(lab(), node, `timeout 2 wget -qO- http://${clusterIP}/small || echo failed`);
  await expect.poll(() => ask('node-2'), patiently).toBe('node-3\n');
  await expectUnreachable(lab(), []);
  expect(await ask('node-1')).toBe('failed\n');
  await mend();
  await expect.poll(() => ask('node-1'), patiently).toBe('node-3\n');
});

test('a cut of 200 ms refuses requests, and ends by itself', async () => {
  const { podIP } = (await get(lab(), 'pod', 'node-2')).status;
  const client = `until [ -e /tmp/stop ]; do wget -qO /dev/null http://${podIP}:8080/small 2>&1 || exit 0; sleep 0.02; done`;
  let error: string | undefined;
  onTestFinished(async () => void (await inWitness(lab(), 'node-1', 'touch /tmp/stop')));
  const requests = inWitness(lab(), 'node-1', client).then((text) => (error = text));
  // The client may not have started yet, or be starved for that long.
  const cut = () => lab().cut({ from: 'node-1', to: 'node-2', reject: true }, 200);
  await expect.poll(() => cut().then(() => error), patiently).toBeDefined();
  expect(await requests).toContain('Connection refused');
  await expectUnreachable(lab(), []);
});

test('a node out of pod addresses starts no pod until it is mended, and its other pods keep theirs', async () => {
  const mend = await broken({ kind: 'pod-addresses-exhausted', node: 'node-1' });
  await apply(lab(), idlePod('refused', 'node-1'));
  const errors = () => kubectl(lab(), 'get', 'events', '--field-selector=involvedObject.name=refused');
  await expect.poll(errors, patiently).toContain('no IP addresses available');
  await runPods(lab(), idlePod('elsewhere', 'node-2'));
  await mend();
  await runPods(lab(), idlePod('admitted', 'node-1'));
  const store = await lab().shell('node-1', 'ls /var/lib/cni/networks/lab');
  expect(store.stdout.split('\n')).toContain((await get(lab(), 'pod', 'node-1')).status.podIP);
  await expectUnreachable(lab(), []);
});

test('a stopped scheduler binds no pod until it is mended', async () => {
  const mend = await broken({ kind: 'scheduler-stopped' });
  await apply(lab(), idlePod('pending'));
  await runPods(lab(), idlePod('bound', 'node-2'));
  expect((await get(lab(), 'pod', 'pending')).spec.nodeName).toBeUndefined();
  await mend();
  await untilReady('pending');
});

test.each<[Fault, string]>([
  [{ kind: 'connections-blocked', port: 53 }, 'give "from", "to" or both'],
  [{ kind: 'connections-blocked', from: 'node-1', port: 0 }, '0 is not a port'],
  [{ kind: 'route-lost', from: 'node-1', to: 'node-7' }, 'the lab has no node node-7'],
  [{ kind: 'route-lost', from: 'node-1', to: 'node-1' }, 'two different nodes'],
])('%j is refused', async (fault, message) => {
  await expect(lab().break(fault)).rejects.toThrow(message);
});
