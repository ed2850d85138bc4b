import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { PAUSE_IMAGE } from '../fetch/images.ts';
import { type Hardware, NODE_KIND_LABEL } from '../protocol.ts';
import { minorOf } from '../version.ts';
import type { HubContext, NodeSpec } from './context.ts';
import { DNS_ADDRESS } from './network.ts';
import { issue } from './pki.ts';

/** Where a node of either kind finds the files that `writeNodeFiles` puts in `disk/config`. */
export const CONFIG = '/run/node';
export const CONTAINERD_SOCKET = '/run/containerd/containerd.sock';

export interface Runtime {
  program: string;
  cniPlugins: string;
  cgroups: 'own' | 'none';
}

export async function writeNodeFiles({ ca, plan }: HubContext, node: NodeSpec, runtime: Runtime): Promise<void> {
  const { name, net, disk } = node;
  const dir = join(disk, 'config');
  await mkdir(join(dir, 'cni'), { recursive: true });
  await issue(ca, join(dir, 'node'), `/O=system:nodes/CN=system:node:${name}`, [`IP:${net.address}`, `DNS:${name}`]);
  if (plan.network) await issue(ca, join(dir, 'kube-proxy'), '/CN=system:kube-proxy');
  await writeFile(join(dir, 'ca.crt'), await readFile(ca.cert));
  await writeFile(join(dir, 'containerd.toml'), containerdConfig(runtime));
  const ipam = { type: 'host-local', subnet: net.podRange, routes: [{ dst: '0.0.0.0/0' }] };
  // Traffic between a node's own pods is routed too. On a bridge, Services would need the host to load br_netfilter.
  const plugins = [{ type: 'ptp', ipam }];
  await writeFile(join(dir, 'cni/10-lab.conflist'), JSON.stringify({ cniVersion: '0.4.0', name: 'lab', plugins }));
}

function containerdConfig({ program, cniPlugins, cgroups }: Runtime): string {
  return `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${PAUSE_IMAGE}"
disable_cgroup = ${cgroups === 'none'}
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni = { bin_dir = ${JSON.stringify(cniPlugins)}, conf_dir = "${CONFIG}/cni" }
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { BinaryName = ${JSON.stringify(program)} }
`;
}

/** Writes the configuration for this version of the kubelet, and returns its arguments. */
export async function configureKubelet(
  { plan }: HubContext,
  node: NodeSpec,
  kind: Hardware['kind'],
  version: string,
): Promise<string[]> {
  const minor = minorOf(version);
  const config = {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    authentication: { x509: { clientCAFile: `${CONFIG}/ca.crt` } },
    tlsCertFile: `${CONFIG}/node.crt`,
    tlsPrivateKeyFile: `${CONFIG}/node.key`,
    cgroupsPerQOS: false,
    enforceNodeAllocatable: [],
    failSwapOn: false,
    // Some machines refuse to lower it.
    oomScoreAdj: 0,
    makeIPTablesUtilChains: false,
    resolvConf: '',
    ...(plan.network && { clusterDNS: [DNS_ADDRESS], clusterDomain: plan.network.clusterDomain }),
    // A garbage-collected image can never be pulled again.
    imageGCHighThresholdPercent: 100,
    evictionHard: { 'nodefs.available': '0%' },
    featureGates: {
      ...(minor >= 22 && kind === 'namespace' && { KubeletInUserNamespace: true }),
      // Upgraded in place from 1.32, it would resize the running pods, and panic since they have no cgroups here.
      ...((minor === 33 || minor === 34) && { InPlacePodVerticalScaling: false }),
    },
    ...(minor >= 31 && { failCgroupV1: false }),
    // These versions report Ready only at their next status update.
    ...(minor < 27 && { nodeStatusUpdateFrequency: '2s', nodeStatusReportFrequency: '5m' }),
  };
  await writeFile(join(node.disk, 'config/kubelet.json'), JSON.stringify(config));
  return [
    `--config=${CONFIG}/kubelet.json`,
    `--kubeconfig=${CONFIG}/node.kubeconfig`,
    `--node-ip=${node.net.address}`,
    `--node-labels=${NODE_KIND_LABEL}=${kind}`,
    `--container-runtime-endpoint=unix://${CONTAINERD_SOCKET}`,
    // By default it makes this folder under the machine's /usr.
    '--volume-plugin-dir=/var/lib/kubelet/volume-plugins',
    ...(minor < 24 ? ['--container-runtime=remote'] : []),
  ];
}
