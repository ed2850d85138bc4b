import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { type AddressInfo, connect, createServer, type ListenOptions, type Socket } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import { vi } from 'vitest';
import { HUB_ADDRESS } from '../../../lib/lab/hub/network.ts';
import type { Lab } from '../../../lib/lab/lab-handle.ts';

/** A self-signed certificate, which is its own authority. */
export async function certificateFor(dir: string, names: string[]) {
  const [cert, key] = [join(dir, `${names[0]}.crt`), join(dir, `${names[0]}.key`)];
  await promisify(execFile)('openssl', [
    ...['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-days', '2'],
    ...['-subj', '/CN=k3s', '-addext', `subjectAltName=${names.map((name) => `DNS:${name}`)}`],
    ...['-keyout', key, '-out', cert],
  ]);
  return { cert, key, authority: (await readFile(cert)).toString('base64') };
}

/** Carries each connection to a port on loopback, and counts them. */
export async function openDoor(at: ListenOptions, toPort: number) {
  const sockets = new Set<Socket>();
  const server = createServer((socket) => {
    sockets.add(socket);
    pipeline(socket, connect({ host: '127.0.0.1', port: toPort, noDelay: true }), socket).catch(() => undefined);
  });
  const cut = () => {
    for (const socket of sockets) socket.destroy();
  };
  await once(server.listen(at), 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    connections: () => sockets.size,
    stillOpen: () => [...sockets].filter((socket) => !socket.destroyed).length,
    cut,
    close() {
      server.close();
      cut();
    },
  };
}

const RELAY_PORT = 7443;
const RELAY = `
const [host, port, path, ready] = process.argv.slice(1);
const { connect, createServer } = require('node:net');
createServer({ noDelay: true }, (socket) => require('node:stream').pipeline(socket, connect(path), socket, () => {}))
  .listen(Number(port), host, () => require('node:fs').writeFileSync(ready, ''));
`;

/** A lab has no route out, so its pods reach the other lab through a Unix socket. The relay ends with the lab. */
export async function bridge(from: Lab, dir: string, toPort: number) {
  const [path, ready] = [join(dir, 'bridge'), join(dir, 'bridge-ready')];
  const door = await openDoor({ path }, toPort);
  const argv = [process.execPath, '-e', RELAY, HUB_ADDRESS, String(RELAY_PORT), path, ready];
  let ended = '';
  from.exec(argv, { timeoutMs: 3_600_000 }).then(
    ({ stderr }) => {
      ended = stderr;
    },
    () => undefined,
  );
  await vi.waitFor(
    () => {
      if (!existsSync(ready)) throw new Error(`the relay has not started ${ended}`);
    },
    { timeout: 60_000 },
  );
  return { ...door, host: HUB_ADDRESS, port: RELAY_PORT };
}

/** A port in the range of node ports on which nothing listens. */
export async function freeNodePort() {
  for (let port = 30000; ; port++) {
    const server = createServer();
    const isFree = await once(server.listen(port, '127.0.0.1'), 'listening').then(Boolean, () => false);
    await new Promise((resolve) => server.close(resolve));
    if (isFree) return port;
  }
}
