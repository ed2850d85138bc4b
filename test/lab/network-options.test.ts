import { expect, test } from 'vitest';
import { UsageError } from '../../lib/base/errors.ts';
import { labCommand } from '../../lib/cli/commands/lab.ts';
import { chooseNetwork } from '../../lib/lab/network-options.ts';

test('a lab has kube-proxy in iptables mode and the domain cluster.local, unless told otherwise', () => {
  expect(chooseNetwork({}, '1.18.8')).toEqual({ proxyMode: 'iptables', clusterDomain: 'cluster.local' });
  expect(chooseNetwork({ kubeProxy: 'nftables', clusterDomain: 'k8s' }, '1.31.4')).toEqual({
    proxyMode: 'nftables',
    clusterDomain: 'k8s',
  });
  expect(chooseNetwork({ kubeProxy: 'none' }, '1.34.3')).toBeUndefined();
});

test.each(['', 'Corp.test', 'corp.test.', '.test', 'a..b', '-a.test', 'a b', 'a\n', 'a'.repeat(64)])(
  '%j is not a cluster domain',
  (clusterDomain) => {
    expect(() => chooseNetwork({ clusterDomain }, '1.34.3')).toThrow('is not a cluster domain');
  },
);

test.each([
  ['--kube-proxy ipvs', '"ipvs" is not a kube-proxy mode of the lab: use iptables, nftables or none'],
  [
    '--kube-proxy nftables --kubernetes 1.30.3',
    "kube-proxy's nftables mode needs Kubernetes 1.31 or later, not 1.30.3",
  ],
  [
    '--kube-proxy none --cluster-domain a.b',
    'a lab without kube-proxy has no cluster DNS, so it takes no cluster domain',
  ],
])('lab up %s is bad usage', async (options, message) => {
  const up = labCommand().parseAsync(['up', ...options.split(' ')], { from: 'user' });
  await expect(up).rejects.toEqual(new UsageError(message));
});
