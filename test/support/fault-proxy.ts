import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import http from 'node:http';
import https from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import tls from 'node:tls';
import { onTestFinished } from 'vitest';
import { parse } from 'yaml';

export interface Reply {
  code: number;
  body: unknown;
  headers?: Record<string, string>;
}

export interface Exchange {
  method: string;
  path: string;
  query: URLSearchParams;
  /** Parsed JSON, if there is a body. */
  // biome-ignore lint/suspicious/noExplicitAny: any Kubernetes object
  body: any;
  isWatch: boolean;
  /** Sends the request, or a changed one, to the real API server. Not for watches. */
  // biome-ignore lint/suspicious/noExplicitAny: any Kubernetes object
  forward(changes?: { method?: string; path?: string; body?: unknown }): Promise<{ code: number; body: any }>;
  /** Ends the connection with no answer, now or after the time. */
  cut(afterMs?: number): void;
}

/** A reply answers in the API server's place; undefined lets the request through; 'cut' gives no answer. */
export type Fault = (exchange: Exchange) => Reply | 'cut' | undefined | Promise<Reply | 'cut' | undefined>;

export function status(code: number, reason: string, message: string, details?: object): Reply {
  return { code, body: { kind: 'Status', apiVersion: 'v1', status: 'Failure', code, reason, message, details } };
}

const decode = (data?: string) => data && Buffer.from(data, 'base64');

function parseOrText(bytes: Buffer) {
  try {
    return JSON.parse(bytes.toString());
  } catch {
    return bytes.length > 0 ? bytes.toString() : undefined;
  }
}

/** Stands on loopback between Seatrial and a real API server, until `close`. */
export async function startFaultProxy(kubeconfigPath: string, fault: Fault) {
  const { clusters, users } = parse(await readFile(kubeconfigPath, 'utf8'));
  const [{ cluster }, { user }] = [clusters[0], users[0]];
  const { hostname: host, port } = new URL(cluster.server);
  const identity = {
    ca: decode(cluster['certificate-authority-data']),
    cert: decode(user['client-certificate-data']),
    key: decode(user['client-key-data']),
  };
  const agent = new https.Agent({ ...identity, keepAlive: true });
  const bearer = user.token ? { authorization: `Bearer ${user.token}` } : {};
  const seen: { method: string; path: string; isWatch: boolean }[] = [];

  const send = (method, path, headers, body, signal?) =>
    new Promise<http.IncomingMessage>((resolve, reject) => {
      const { host: _host, 'content-length': _length, ...rest } = headers;
      const all = { ...rest, ...bearer, 'content-length': Buffer.byteLength(body) };
      https.request({ host, port, agent, method, path, headers: all, signal }, resolve).on('error', reject).end(body);
    });

  async function handle(request: http.IncomingMessage, response: http.ServerResponse) {
    const { pathname: path, searchParams: query } = new URL(request.url ?? '', 'http://proxy');
    const bytes = await buffer(request);
    const facts = { method: request.method ?? '', path, isWatch: query.get('watch') === 'true' };
    seen.push(facts);
    const reply = await fault({
      ...facts,
      query,
      body: parseOrText(bytes),
      async forward({ method = request.method, path: to = request.url, body } = {}) {
        const answer = await send(method, to, request.headers, body === undefined ? bytes : JSON.stringify(body));
        return { code: answer.statusCode ?? 0, headers: pickHeaders(answer), body: parseOrText(await buffer(answer)) };
      },
      cut: (afterMs = 0) => void setTimeout(() => response.destroy(), afterMs).unref(),
    });
    if (reply === 'cut') return void response.destroy();
    if (reply) {
      const text = typeof reply.body === 'string' ? reply.body : JSON.stringify(reply.body);
      return void response.writeHead(reply.code, { 'content-type': 'application/json', ...reply.headers }).end(text);
    }
    const gone = new AbortController();
    response.on('close', () => response.writableFinished || gone.abort());
    const answer = await send(request.method, request.url, request.headers, bytes, gone.signal);
    response.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
    await pipeline(answer, response);
  }

  const server = http.createServer(
    (request, response) => void handle(request, response).catch(() => response.destroy()),
  );
  // Exec and port-forward pass through untouched.
  const tunnels = new Set<{ destroy(): void }>();
  server.on('upgrade', (request, socket, head) => {
    const upstream = tls.connect({ host, port: Number(port), ...identity });
    const headers = Object.entries({ ...request.headers, ...bearer }).map(([name, value]) => `${name}: ${value}\r\n`);
    upstream.write(`${request.method} ${request.url} HTTP/1.1\r\n${headers.join('')}\r\n`);
    upstream.write(head);
    tunnels.add(socket);
    pipeline(socket, upstream, socket).catch(() => socket.destroy());
  });
  // Closing an idle connection can cut a request that is just being sent, a fault that no test asked for.
  server.keepAliveTimeout = 0;
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));

  const dir = await mkdtemp(join(tmpdir(), 'seatrial-proxy-'));
  const kubeconfig = join(dir, 'kubeconfig');
  const address = `http://127.0.0.1:${(server.address() as { port: number }).port}`;
  await writeFile(kubeconfig, kubeconfigFor(address));
  return {
    kubeconfig,
    /** Every request so far. */
    seen,
    async close() {
      for (const tunnel of tunnels) tunnel.destroy();
      server.closeAllConnections();
      server.close();
      agent.destroy();
      await rm(dir, { recursive: true, force: true });
    },
  };
}

function pickHeaders({ headers }: http.IncomingMessage) {
  return Object.fromEntries(['date', 'retry-after'].flatMap((name) => (headers[name] ? [[name, headers[name]]] : [])));
}

export function kubeconfigFor(server: string) {
  return JSON.stringify({
    'current-context': 'lab',
    clusters: [{ name: 'lab', cluster: { server } }],
    contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'lab' } }],
    users: [{ name: 'lab', user: {} }],
  });
}

/** A proxy for the length of one test. A concurrent test passes its context's `onTestFinished`. */
export async function faultProxy(kubeconfigPath: string, fault: Fault, whenDone = onTestFinished) {
  const proxy = await startFaultProxy(kubeconfigPath, fault);
  whenDone(() => proxy.close());
  return proxy;
}
