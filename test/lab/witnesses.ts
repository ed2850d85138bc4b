import { expect } from 'vitest';
import type { Lab } from '../../lib/lab/lab-handle.ts';
import { apply, kubectl } from '../support/lab.ts';
import { get, patiently, pod, runPods } from '../support/lab-probes.ts';

const SERVE = `cd /tmp; hostname >small; seq 20000 >large; httpd -p 8080; trap exit TERM; sleep 9999 & wait`;

/** On each node a busybox pod of the node's name, which serves a small and a large file behind a Service of that name. */
export async function startWitnesses(lab: Lab, ...nodes: string[]): Promise<void> {
  const readinessProbe = { tcpSocket: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 30 };
  const container = { image: lab.image, command: ['sh', '-c', SERVE], readinessProbe };
  await apply(lab, ...nodes.map((node) => serviceFor(node, node)));
  await runPods(
    lab,
    ...nodes.map((node) => ({ ...pod(node, node, container), metadata: { name: node, labels: { witness: node } } })),
  );
}

export function serviceFor(name: string, witness: string) {
  const spec = { selector: { witness }, ports: [{ port: 80, targetPort: 8080 }] };
  return { apiVersion: 'v1', kind: 'Service', metadata: { name }, spec };
}

export const inWitness = (lab: Lab, node: string, script: string) =>
  kubectl(lab, 'exec', node, '--', 'sh', '-c', script);

/** What each witness cannot reach, as in `node-1 > service node-2`. Only the check `dns` uses a name. */
async function unreachable(lab: Lab): Promise<string[]> {
  const { items } = await get(lab, 'pods,services');
  const witnesses = items.filter(({ metadata }) => metadata.labels?.witness);
  const clusterIp = (name) =>
    items.find((each) => each.kind === 'Service' && each.metadata.name === name).spec.clusterIP;
  const checks = [
    ['dns', "nslookup -type=a kubernetes.default.svc.$(awk '/^search/ { print $4 }' /etc/resolv.conf)"],
    ['api', `nc ${clusterIp('kubernetes')} 443 -e true`],
    ...witnesses.flatMap(({ metadata: { name }, status: { podIP } }) => [
      [`pod ${name}`, `wget -O- http://${podIP}:8080/small`],
      [`large ${name}`, `wget -O- http://${podIP}:8080/large`],
      [`service ${name}`, `wget -O- http://${clusterIp(name)}/small`],
    ]),
  ];
  const reports = witnesses.map(({ metadata: { name } }) => {
    const jobs = checks.map(
      ([what, command]) => `(timeout 2 ${command} >/dev/null 2>&1 || echo '${name} > ${what}') &`,
    );
    return inWitness(lab, name, `${jobs.join('\n')}\nwait`);
  });
  return (await Promise.all(reports)).join('').split('\n').filter(Boolean).sort();
}

/** Everything else must work. It tries again, since rules take a moment and a busy machine fails sound requests too. */
export async function expectUnreachable(lab: Lab, expected: readonly string[]): Promise<void> {
  await expect.poll(() => unreachable(lab), patiently).toEqual(expected.toSorted());
}
