import { describe, expect, test } from 'vitest';
import { apply, kubectl, useLab } from '../support/lab.ts';
import { get, patiently } from '../support/lab-probes.ts';
import { expectUnreachable, inWitness, serviceFor, startWitnesses } from './witnesses.ts';

describe.each([
  { kubeProxy: 'iptables', clusterDomain: undefined, table: 'nat' },
  { kubeProxy: 'nftables', clusterDomain: 'corp.test', table: 'kube-proxy' },
] as const)('with kube-proxy in $kubeProxy mode', ({ kubeProxy, clusterDomain, table }) => {
  const lab = useLab({ version: '1.33.4', nodes: 2, kubeProxy, clusterDomain });
  const domain = clusterDomain ?? 'cluster.local';

  async function proxyVersion(node) {
    const metrics = await kubectl(lab(), 'get', '--raw', `/api/v1/nodes/${node}:10249/proxy/metrics`);
    return /^kubernetes_build_info.*git_version="(.+?)"/m.exec(metrics)?.[1];
  }
  const proxyImage = async () =>
    (await get(lab(), '-n', 'kube-system', 'daemonset/kube-proxy')).spec.template.spec.containers[0].image;

  test('pods on every node reach each other, Services, the API server and DNS', async () => {
    expect((await get(lab(), '-n', 'kube-system', 'pods')).items.map(({ status }) => status.phase)).toEqual([
      'Running',
      'Running',
    ]);
    await startWitnesses(lab(), 'node-1', 'node-2');
    await expectUnreachable(lab(), []);
    expect((await lab().shell('node-1', `nft list table ip ${table}`)).stdout).toContain('10.78.0.10');
  });

  test(`short names resolve under ${domain}, and outside names do not exist`, async () => {
    const run = (script) => inWitness(lab(), 'node-1', `${script} 2>&1 || true`);
    expect(await run('cat /etc/resolv.conf')).toContain(`search default.svc.${domain} svc.${domain} ${domain}\n`);
    await expect.poll(() => run('wget -qO- http://node-2/small'), patiently).toBe('node-2\n');
    await expect.poll(() => run('nslookup -type=a lab.invalid'), patiently).toContain('NXDOMAIN');
  });

  test("kube-proxy follows its node's upgrade, and a new one writes the rules that were flushed", async () => {
    expect(await proxyImage()).toBe('lab.invalid/kube-proxy:v1.33.4');
    await lab().upgradeControlPlane('1.34.3');
    // The node that keeps its rules goes first, while no pod is unready: see the kube-proxy bug in docs/lab.md.
    await lab().upgradeNode('node-1', '1.34.3');
    expect([await proxyVersion('node-1'), await proxyVersion('node-2')]).toEqual(['v1.34.3', 'v1.33.4']);

    await lab().break({ kind: 'kube-proxy-stopped', node: 'node-2', flushRules: true });
    const lost = ['dns', 'api', 'service node-1', 'service node-2'].map((what) => `node-2 > ${what}`);
    await expectUnreachable(lab(), lost);
    // CoreDNS on that node keeps its open watch.
    await apply(lab(), serviceFor('late', 'node-1'));
    for (const { status } of (await get(lab(), '-n', 'kube-system', 'pods')).items) {
      const lookUp = () => inWitness(lab(), 'node-1', `nslookup -type=a late.default.svc.${domain} ${status.podIP}`);
      await expect.poll(lookUp, patiently).toContain('Address: 10.78.0.');
    }

    await lab().upgradeNode('node-2', '1.34.3');
    expect([await proxyVersion('node-2'), await proxyImage()]).toEqual(['v1.34.3', 'lab.invalid/kube-proxy:v1.34.3']);
    await expectUnreachable(lab(), []);
  });

  test('a replaced node has kube-proxy and none of the faults of the old one, and can run CoreDNS', async () => {
    await lab().break({ kind: 'connections-blocked', to: 'node-2', port: 8080 });
    await lab().removeNode('node-2');
    await kubectl(lab(), 'cordon', 'node-1');
    await kubectl(lab(), 'delete', 'pod', 'node-2', '--force');
    await kubectl(lab(), 'delete', '-n', 'kube-system', 'pods', '--all', '--force');
    await lab().startNode('node-2');
    expect(await proxyVersion('node-2')).toBe('v1.34.3');
    await startWitnesses(lab(), 'node-2');
    await expectUnreachable(lab(), []);
  });
});
