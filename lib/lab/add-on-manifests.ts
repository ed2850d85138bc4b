import { COREDNS_IMAGE } from './fetch/coredns.ts';
import { DNS_ADDRESS } from './hub/network.ts';
import { NODE_KIND_LABEL } from './protocol.ts';
import { minorOf } from './version.ts';

const SYSTEM = 'namespaces/kube-system';
const RBAC = '/apis/rbac.authorization.k8s.io/v1';
export const COREDNS_DEPLOYMENT = `/apis/apps/v1/${SYSTEM}/deployments/coredns`;
export const COREDNS_PODS = `/api/v1/${SYSTEM}/pods?labelSelector=k8s-app%3Dkube-dns`;
export const KUBE_PROXY_DAEMON_SET = `/apis/apps/v1/${SYSTEM}/daemonsets/kube-proxy`;

/** An object, and the path of the collection to create it in. */
export type Manifest = readonly [path: string, object: object];

/** The lame duck period lets every kube-proxy drop a terminating pod before it stops answering. */
const corefile = (domain: string): string => `${domain}:53 in-addr.arpa:53 {
    errors
    health {
        lameduck 3s
    }
    ready
    kubernetes ${domain} in-addr.arpa
}
.:53 {
    template ANY ANY {
        rcode NXDOMAIN
    }
}
`;

/** Names and labels are those of kubeadm and EKS, by which tools look for cluster DNS. */
export function coreDnsManifests(domain: string, replicas: number, version: string): Manifest[] {
  const labels = { 'k8s-app': 'kube-dns' };
  const metadata = { name: 'coredns', labels };
  const selector = { matchLabels: labels };
  const verbs = ['list', 'watch'];
  const rules = [
    { apiGroups: [''], resources: ['endpoints', 'namespaces', 'pods', 'services'], verbs },
    { apiGroups: ['discovery.k8s.io'], resources: ['endpointslices'], verbs },
  ];
  const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'coredns' };
  const subjects = [{ kind: 'ServiceAccount', namespace: 'kube-system', name: 'coredns' }];
  const ports = [
    { name: 'dns', port: 53, protocol: 'UDP' },
    { name: 'dns-tcp', port: 53, protocol: 'TCP' },
  ];
  const template = { metadata: { labels }, spec: coreDnsPod(selector) };
  return [
    [`/api/v1/${SYSTEM}/serviceaccounts`, { metadata }],
    [`${RBAC}/clusterroles`, { metadata, rules }],
    [`${RBAC}/clusterrolebindings`, { metadata, roleRef, subjects }],
    [`/api/v1/${SYSTEM}/configmaps`, { metadata, data: { Corefile: corefile(domain) } }],
    [
      `/api/v1/${SYSTEM}/services`,
      { metadata: { name: 'kube-dns', labels }, spec: { clusterIP: DNS_ADDRESS, selector: labels, ports } },
    ],
    [
      `/apis/policy/${minorOf(version) < 21 ? 'v1beta1' : 'v1'}/${SYSTEM}/poddisruptionbudgets`,
      { metadata, spec: { selector, maxUnavailable: 1 } },
    ],
    [`/apis/apps/v1/${SYSTEM}/deployments`, { metadata, spec: { replicas, selector, template } }],
  ];
}

function coreDnsPod(labelSelector: object): object {
  const apart = { weight: 100, podAffinityTerm: { labelSelector, topologyKey: 'kubernetes.io/hostname' } };
  return {
    serviceAccountName: 'coredns',
    dnsPolicy: 'Default',
    // The VM node is too slow to serve the others.
    nodeSelector: { [NODE_KIND_LABEL]: 'namespace' },
    affinity: { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [apart] } },
    containers: [
      {
        name: 'coredns',
        image: COREDNS_IMAGE,
        args: ['-conf', '/etc/coredns/Corefile'],
        // A busy host must not make it unready.
        readinessProbe: { httpGet: { path: '/ready', port: 8181 }, periodSeconds: 1, timeoutSeconds: 10 },
        volumeMounts: [{ name: 'config', mountPath: '/etc/coredns' }],
      },
    ],
    volumes: [{ name: 'config', configMap: { name: 'coredns' } }],
  };
}

export const kubeProxyContainer = (version: string): object => ({
  name: 'kube-proxy',
  image: `lab.invalid/kube-proxy:v${version}`,
});

/**
 * The lab runs kube-proxy beside the kubelet, not in a pod. This DaemonSet selects no node. It is there because its
 * image tag is where tools read kube-proxy's version.
 */
export function kubeProxyManifest(version: string): Manifest {
  const labels = { 'k8s-app': 'kube-proxy' };
  const spec = { nodeSelector: { [NODE_KIND_LABEL]: 'none' }, containers: [kubeProxyContainer(version)] };
  return [
    `/apis/apps/v1/${SYSTEM}/daemonsets`,
    {
      metadata: { name: 'kube-proxy', labels },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    },
  ];
}
