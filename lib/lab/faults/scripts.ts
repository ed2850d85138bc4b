import { digest } from '../../base/digest.ts';
import { POD_RANGE } from '../hub/network.ts';

/** Shell scripts for a node. Each can run twice. */
export interface Scripts {
  break: string;
  mend: string;
}

/** Below the 1280 bytes that every network must carry, and above a small HTTP or DNS answer. */
const LARGEST_PACKET = 1200;
const ADDRESS_STORE = '/var/lib/cni/networks/lab';

/** A table for each fault lets faults overlap and be mended one by one. Its hook comes after kube-proxy's DNAT. */
function packetFilter(rules: readonly string[], sets = ''): Scripts {
  const table = `table ip fault_${digest([rules, sets], 10)}`;
  const remove = `add ${table}; delete ${table}`;
  const chain = `chain packets { type filter hook forward priority -10; ${rules.join('; ')}; }`;
  return { break: `nft '${remove}; ${table} { ${sets}${chain}; }'`, mend: `nft '${remove}'` };
}

export interface Blocked {
  /** Address ranges. */
  clients: string;
  servers: string | undefined;
  port: number | undefined;
  reject: boolean | undefined;
}

/** With `forMs` the kernel ends the block, so a busy host does not prolong it. */
export function blockConnections({ clients, servers, port, reject }: Blocked, forMs?: number): Scripts {
  const match = [
    `ct direction original ip saddr ${clients}`,
    ...(servers ? [`ip daddr ${servers}`] : []),
    ...(forMs ? ['ip version @timer'] : []),
  ].join(' ');
  const [tcp, other] = port ? [`tcp dport ${port}`, `udp dport ${port}`] : ['', ''];
  const [reset, refuse] = reject ? ['reject with tcp reset', 'reject'] : ['drop', 'drop'];
  const timer = forMs ? `set timer { typeof ip version; flags timeout; elements = { 4 timeout ${forMs}ms }; }; ` : '';
  return packetFilter([`${match} ${tcp} ${reset}`, `${match} ${other} ${refuse}`], timer);
}

export function dropLargePackets(podRange: string): Scripts {
  const large = `ip saddr ${POD_RANGE} ip daddr ${POD_RANGE} meta length > ${LARGEST_PACKET}`;
  return packetFilter([`${large} ip saddr != ${podRange} drop`, `${large} ip daddr != ${podRange} drop`]);
}

export function loseRoute(podRange: string): Scripts {
  const route = `blackhole ${podRange}`;
  return { break: `ip route replace ${route}`, mend: `ip route replace ${route}; ip route del ${route}` };
}

/** The host-local plugin keeps a file for each address in use. Leaked files are how real nodes run out, too. */
export function exhaustAddresses(podRange: string): Scripts {
  const file = podRange.replace(/0\/24$/, '$n');
  const enter = `mkdir -p ${ADDRESS_STORE}; cd ${ADDRESS_STORE}`;
  return {
    break: `${enter}; for n in $(seq 2 254); do [ -e ${file} ] || echo leaked >${file}; done`,
    mend: `${enter}; rm -f $(grep -lsx leaked ./*)`,
  };
}

/**
 * Deletes the tables of both modes: kube-proxy would not refill nftables chains that were only emptied. One rule keeps
 * conntrack and NAT on, so that open connections, such as CoreDNS's watches, go on.
 */
export const FLUSH_PROXY_RULES = `nft '${[
  'table ip keep_nat { chain keep { type nat hook prerouting priority 0; ct state new accept; }; }',
  ...['nat', 'filter', 'kube-proxy'].map((name) => `add table ip ${name}; delete table ip ${name}`),
].join('; ')}'`;
