import { existsSync } from 'node:fs';
import { Trouble, UsageError } from '../base/errors.ts';
import { PROXY_MODES, type ProxyMode } from './protocol.ts';
import { minorOf } from './version.ts';

export const DEFAULT_PROXY_MODE = 'iptables';
export const DEFAULT_CLUSTER_DOMAIN = 'cluster.local';
const NFTABLES_SINCE_MINOR = 31;
const DOMAIN = /^(?=.{1,200}$)(?:[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?(?:\.(?!$)|$))+$/;

export interface NetworkOptions {
  /** kube-proxy's mode, `iptables` by default. With `none`, Services route nothing and there is no cluster DNS. */
  kubeProxy?: ProxyMode | 'none' | undefined;
  /** `cluster.local` by default. */
  clusterDomain?: string | undefined;
}

export function parseProxyMode(text: string): ProxyMode | 'none' {
  const mode = [...PROXY_MODES, 'none' as const].find((each) => each === text);
  if (mode) return mode;
  throw new UsageError(`"${text}" is not a kube-proxy mode of the lab: use ${PROXY_MODES.join(', ')} or none`);
}

/** Undefined for a lab without kube-proxy and CoreDNS. */
export function chooseNetwork(
  { kubeProxy = DEFAULT_PROXY_MODE, clusterDomain }: NetworkOptions,
  version: string,
): { proxyMode: ProxyMode; clusterDomain: string } | undefined {
  const proxyMode = parseProxyMode(kubeProxy);
  if (proxyMode === 'none') {
    if (clusterDomain === undefined) return undefined;
    throw new UsageError('a lab without kube-proxy has no cluster DNS, so it takes no cluster domain');
  }
  if (clusterDomain !== undefined && !DOMAIN.test(clusterDomain)) {
    throw new UsageError(`"${clusterDomain}" is not a cluster domain: use a lower-case DNS name, like cluster.local`);
  }
  if (proxyMode === 'nftables' && minorOf(version) < NFTABLES_SINCE_MINOR) {
    throw new UsageError(
      `kube-proxy's nftables mode needs Kubernetes 1.${NFTABLES_SINCE_MINOR} or later, not ${version}`,
    );
  }
  return { proxyMode, clusterDomain: clusterDomain ?? DEFAULT_CLUSTER_DOMAIN };
}

/** nft looks up the names of protocols in the host's table, which minimal containers lack. */
export function checkHostSupports(mode: ProxyMode): void {
  if (mode !== 'nftables' || existsSync('/etc/protocols')) return;
  throw new Trouble("kube-proxy's nftables mode needs /etc/protocols", { remedy: 'Install the package netbase.' });
}
