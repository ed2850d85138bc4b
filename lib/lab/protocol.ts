import * as z from 'zod';

/** Messages to and from the hub, the lab's process 1. The hub starts and stops things; the caller waits for readiness. */

/** For anything to start. Generous: a program that cannot start is noticed earlier, as it keeps exiting. */
export const TIMEOUT_MS = 240_000;
export const MAX_NODES = 50;
export const VM_NODE = 'node-vm';
export const NODE_KIND_LABEL = 'seatrial.dev/lab-node';
export const NODE_NAME = /^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$/;

export const PROXY_MODES = ['iptables', 'nftables'] as const;
export type ProxyMode = (typeof PROXY_MODES)[number];

const node = z.string().regex(NODE_NAME);
const flags = z.array(z.string());

const release = z.object({ version: z.string(), bin: z.string() });
export type Release = z.infer<typeof release>;

/** Written to the lab's folder before the hub starts. */
export const planSchema = z.object({
  formatVersion: z.literal(1),
  /** The folder was made for this lab alone, and is deleted with it. */
  temporary: z.boolean(),
  cache: z.string(),
  tools: z.string(),
  release,
  apiServerFlags: flags,
  controllerManagerFlags: flags,
  /** Absent in a lab without kube-proxy and CoreDNS. */
  network: z.object({ proxyMode: z.enum(PROXY_MODES), clusterDomain: z.string(), dnsArchive: z.string() }).optional(),
});
export type Plan = z.infer<typeof planSchema>;

const hardware = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('namespace') }),
  z.object({ kind: z.literal('vm'), files: z.string() }),
]);
export type Hardware = z.infer<typeof hardware>;

export const requestSchema = z.discriminatedUnion('do', [
  z.object({ do: z.literal('describe') }),
  z.object({ do: z.literal('start-api-server'), release: release.optional() }),
  z.object({ do: z.literal('start-controller-manager'), flags: flags.optional() }),
  z.object({ do: z.literal('start-scheduler') }),
  z.object({ do: z.literal('stop-scheduler') }),
  z.object({ do: z.literal('power-on'), node, hardware }),
  z.object({ do: z.literal('power-off'), node }),
  z.object({ do: z.literal('start-kubelet'), node, release: release.optional() }),
  z.object({ do: z.literal('stop-kubelet'), node }),
  z.object({ do: z.literal('start-kube-proxy'), node }),
  z.object({ do: z.literal('stop-kube-proxy'), node }),
  z.object({ do: z.literal('shell'), node, script: z.string() }),
  z.object({ do: z.literal('import-image'), archive: z.string() }),
  z.object({ do: z.literal('exec'), argv: z.tuple([z.string()], z.string()), timeoutMs: z.number() }),
  z.object({ do: z.literal('detach') }),
  z.object({ do: z.literal('stop') }),
]);
export type Request = z.infer<typeof requestSchema>;

const credentials = z.object({ ca: z.string(), cert: z.string(), key: z.string() });
export type Credentials = z.infer<typeof credentials>;

const state = z.enum(['running', 'stopped']);
const nodeDescription = z.object({
  name: node,
  power: z.enum(['on', 'off']),
  kubelet: state,
  // The defaults let `lab down` stop a lab that an earlier release started.
  kubeProxy: state.default('stopped'),
  podRange: z.string().default(''),
});

export const descriptionSchema = z.object({
  /** The API server's port on the machine's loopback. */
  port: z.number(),
  /** The process outside the namespaces that waits for the hub. It is the last to exit. */
  keeperPid: z.number(),
  admin: credentials,
  release,
  nodes: z.array(nodeDescription),
  /** Programs that keep exiting right after they start, by the name of their log. */
  failing: z.array(z.string()),
});
export type Description = z.infer<typeof descriptionSchema>;

export const finishedSchema = z.object({ status: z.number().nullable(), stdout: z.string(), stderr: z.string() });

export const answerSchema = z.union([z.object({ error: z.string() }), z.object({ value: z.unknown() })]);
