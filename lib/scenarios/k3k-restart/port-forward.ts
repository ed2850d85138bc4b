import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { type ClientOptions, createWebSocketStream, WebSocket } from 'ws';
import { Refused, readAnswer } from '../../kubernetes/client/answers.ts';
import type { Cluster, Named } from '../../kubernetes/client/client.ts';
import { PODS } from '../../kubernetes/objects/kinds.ts';

/** A port on loopback whose every connection is forwarded to a pod's port through the API server. */
export interface PortForward {
  port: number;
  /** Why the latest connection was not forwarded, if it was not. */
  failure(): unknown;
  close(): void;
}

const HANDSHAKE_TIMEOUT_MS = 15_000;
/** Each message starts with its channel, and each channel with the port's number. */
const DATA_CHANNEL = 0;
const PORT_BYTES = 2;

async function* framed(bytes: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  for await (const chunk of bytes) yield Buffer.concat([Buffer.of(DATA_CHANNEL), chunk]);
}

async function* unframed(messages: AsyncIterable<Buffer>, fail: (error: Error) => void): AsyncGenerator<Buffer> {
  const opened = new Set<number | undefined>();
  for await (const message of messages) {
    const [channel] = message;
    const payload = message.subarray(opened.has(channel) ? 1 : 1 + PORT_BYTES);
    opened.add(channel);
    if (payload.length === 0) continue;
    if (channel !== DATA_CHANNEL) return fail(new Error(payload.toString()));
    yield payload;
  }
}

/** `fail` is told before the socket ends, so that whoever sees it end can ask why. */
async function forwardSocket(
  cluster: Cluster,
  pod: Named,
  port: number,
  socket: Socket,
  fail: (error: unknown) => void,
): Promise<void> {
  const path = `${await cluster.pathOf(PODS, pod)}/portforward`;
  const server = cluster.kubeConfig.getCurrentCluster()?.server.replace(/\/$/, '');
  const options = { ...(await cluster.connection()), handshakeTimeout: HANDSHAKE_TIMEOUT_MS } as ClientOptions;
  if (socket.destroyed) return;
  const tunnel = new WebSocket(`${server}${path}?ports=${port}`, 'v4.channel.k8s.io', options);
  socket.once('close', () => tunnel.terminate());
  // In object mode, so that messages keep their bounds.
  const messages = createWebSocketStream(tunnel, { readableObjectMode: true }).on('error', () => undefined);
  await new Promise((resolve, reject) => {
    tunnel.once('open', resolve).on('error', reject);
    tunnel.once('unexpected-response', (_, response) => {
      readAnswer(response).then((answer) => reject(new Refused({ method: 'GET', path }, answer)), reject);
    });
  });
  fail(undefined);
  const back = (source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> => unframed(source, fail);
  // A connection that is cut midway is for its own client to notice and to make again.
  await Promise.race([pipeline(socket, framed, messages), pipeline(messages, back, socket)]).catch(() => undefined);
}

/**
 * The pod is chosen for the first connection, and again after one that failed. The client library's own port-forward
 * has no timeout or back-pressure, and drops the API server's reason for a refusal.
 */
export async function forwardPort(
  cluster: Cluster,
  choosePod: () => Promise<Named>,
  port: number,
): Promise<PortForward> {
  const sockets = new Set<Socket>();
  let pod: Promise<Named> | undefined;
  let failure: unknown;

  function report(error: unknown): void {
    failure = error;
    if (error) pod = undefined;
  }

  const listener = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket);
    socket.on('error', () => undefined).once('close', () => sockets.delete(socket));
    pod ??= choosePod();
    void pod
      .then((chosen) => forwardSocket(cluster, chosen, port, socket, report))
      .catch((error: unknown) => socket.destroyed || report(error))
      .finally(() => socket.destroy());
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  return {
    port: (listener.address() as AddressInfo).port,
    failure: () => failure,
    close() {
      listener.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
