import type { ProxyMode } from '../protocol.ts';
import { POD_RANGE, PROXY_METRICS_PORT } from './network.ts';
import { CONFIG } from './node-config.ts';

export function kubeProxyFlags(node: string, mode: ProxyMode): string[] {
  return [
    `--kubeconfig=${CONFIG}/kube-proxy.kubeconfig`,
    `--hostname-override=${node}`,
    `--proxy-mode=${mode}`,
    `--cluster-cidr=${POD_RANGE}`,
    `--metrics-bind-address=0.0.0.0:${PROXY_METRICS_PORT}`,
    // 0 means "leave it as it is". The size of the conntrack table is a setting of the host's kernel.
    '--conntrack-max-per-core=0',
    '--conntrack-tcp-timeout-established=0',
    '--conntrack-tcp-timeout-close-wait=0',
    // Some machines refuse to lower it.
    '--oom-score-adj=0',
  ];
}
