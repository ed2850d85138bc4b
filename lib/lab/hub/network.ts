import { writeFile } from 'node:fs/promises';
import { connect, type Server } from 'node:net';
import { run } from '../subprocess.ts';

/** These addresses exist only inside the lab, which has no route out. */
export const HUB_ADDRESS = '10.77.0.1';
export const SERVICE_RANGE = '10.78.0.0/24';
export const API_SERVICE_ADDRESS = '10.78.0.1';
export const DNS_ADDRESS = '10.78.0.10';
export const POD_RANGE = '10.79.0.0/16';
export const API_PORT = 6443;
export const PROXY_METRICS_PORT = 10249;

export interface NodeNetwork {
  /** The hub's end of the node's veth pair, or its tap device. */
  link: string;
  address: string;
  /** Fixed, so that ARP caches stay right when a machine is replaced. */
  mac: string;
  podRange: string;
}

export function nodeNetwork(slot: number): NodeNetwork {
  return {
    link: `port${slot}`,
    address: `10.77.0.${10 + slot}`,
    mac: `02:77:00:00:01:${slot.toString(16).padStart(2, '0')}`,
    podRange: `10.79.${slot}.0/24`,
  };
}

/** Without the blackhole route, packets for a deleted pod would circle between node and hub. */
export function nodeIpCommands({ address, podRange }: NodeNetwork): string[] {
  return [
    'link set lo up',
    `address add ${address}/24 dev eth0`,
    'link set eth0 up',
    `route add default via ${HUB_ADDRESS}`,
    `route add blackhole ${podRange}`,
  ];
}

export async function ip(...commands: string[]): Promise<void> {
  await run(['ip', '-batch', '-'], { input: `${commands.join('\n')}\n` });
}

export async function buildNetwork(): Promise<void> {
  await ip(
    'link set lo up',
    'link add br0 address 02:77:00:00:00:01 type bridge',
    `address add ${HUB_ADDRESS}/24 dev br0`,
    'link set br0 up',
  );
  await writeFile('/proc/sys/net/ipv4/ip_forward', '1');
}

export function attachLink(node: NodeNetwork): Promise<void> {
  return ip(`link set ${node.link} master br0 up`, `route replace ${node.podRange} via ${node.address}`);
}

/** The kernel deletes a stopped machine's link too, but only some time later. */
export function deleteLink(node: NodeNetwork): Promise<void> {
  return ip(`link delete ${node.link}`).catch(() => undefined);
}

export function relayToApiServer(apiListener: Server): void {
  apiListener.on('connection', (outside) => {
    const inside = connect({ host: '127.0.0.1', port: API_PORT, noDelay: true });
    outside.setNoDelay(true).pipe(inside).pipe(outside);
    inside.on('error', () => outside.destroy());
    outside.on('error', () => undefined).on('close', () => inside.destroy());
  });
}
