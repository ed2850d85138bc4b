/**
 * Connections that pods open, directly or through a Service. Those opened the other way are not included, and neither
 * is a node's own traffic, so probes pass and the node stays Ready. Give `from`, `to` or both.
 */
export interface Connections {
  /** The node of the client pods. */
  from?: string | undefined;
  /** The node of the server pods. */
  to?: string | undefined;
  /** The server's own TCP or UDP port, not the Service's. 53 is DNS. */
  port?: number | undefined;
  /** Clients are refused at once. By default their packets are dropped. */
  reject?: boolean | undefined;
}

export type Fault =
  | ({ kind: 'connections-blocked' } & Connections)
  /** Replies need the route too, so connections fail in both directions. */
  | { kind: 'route-lost'; from: string; to: string }
  /** As with a wrong MTU: between this node's pods and other nodes' pods, only small packets pass. */
  | { kind: 'large-packets-dropped'; node: string }
  /** Its rules go stale, or with `flushRules` are gone. */
  | { kind: 'kube-proxy-stopped'; node: string; flushRules?: boolean | undefined }
  | { kind: 'pod-addresses-exhausted'; node: string }
  | { kind: 'coredns-stopped' }
  | { kind: 'scheduler-stopped' };
