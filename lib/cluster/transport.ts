import http, { type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import type { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { HttpsProxyAgent } from 'hpagent';
import { getProxyForUrl } from 'proxy-from-env';
import { messageOf, Trouble } from '../base/errors.ts';

export interface Request {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  body?: unknown;
  contentType?: string;
}

/** One keep-alive pool to one API server. The library's own requests open a connection each and never time out. */
export interface Transport {
  readonly server: string;
  /** For exec and port-forward, which the library does over WebSockets. */
  readonly kubeConfig: KubeConfig;
  /** Credentials, trust and the way through any proxy, for a WebSocket to the same server. */
  connection(): Promise<RequestOptions>;
  open(request: Request, signal: AbortSignal): Promise<IncomingMessage>;
  close(): void;
}

/** An exec plugin that names no expiry would otherwise be run for every request. */
const CREDENTIALS_KEPT_MS = 30_000;
const POOL = { keepAlive: true, keepAliveMsecs: 15_000, maxFreeSockets: 32 };

/** As kubectl: the kubeconfig's proxy, else the environment's, which is never used for loopback. */
export function proxyFor(server: URL, configured: string | undefined): string {
  if (configured) return configured;
  return /^(localhost|127\.[\d.]+|\[::1\])$/.test(server.hostname) ? '' : getProxyForUrl(server.href);
}

function poolFor(server: URL, proxy: string): http.Agent | undefined {
  if (server.protocol === 'http:') return new http.Agent(POOL);
  if (!proxy) return new https.Agent(POOL);
  // For SOCKS the library's agent is used.
  return proxy.startsWith('socks') ? undefined : new HttpsProxyAgent({ ...POOL, proxy });
}

export function openTransport(kubeConfig: KubeConfig): Transport {
  const cluster = kubeConfig.getCurrentCluster();
  if (!cluster) throw new Trouble(`the kubeconfig's context ${kubeConfig.getCurrentContext()} names no cluster`);
  const server = new URL(cluster.server);
  const pool = poolFor(server, proxyFor(server, cluster.proxyUrl));
  let credentials: { options: Promise<RequestOptions>; at: number } | undefined;

  async function authenticate(): Promise<RequestOptions> {
    const options: RequestOptions = {};
    try {
      await kubeConfig.applyToHTTPSOptions(options);
    } catch (error) {
      credentials = undefined;
      if (error instanceof Trouble) throw error;
      throw new Trouble(`no credentials for ${server.origin}: ${messageOf(error).trim()}`, {
        remedy: 'Check that kubectl works with the same kubeconfig and context.',
        cause: error,
      });
    }
    return { ...options, agent: pool ?? options.agent };
  }

  function connection(): Promise<RequestOptions> {
    if (!credentials || Date.now() - credentials.at > CREDENTIALS_KEPT_MS) {
      credentials = { options: authenticate(), at: Date.now() };
    }
    return credentials.options;
  }

  async function open(request: Request, signal: AbortSignal): Promise<IncomingMessage> {
    const options = await connection();
    const url = new URL(server.href.replace(/\/$/, '') + request.path);
    for (const [key, value] of Object.entries(request.query ?? {})) {
      if (value !== undefined) url.searchParams.set(key, String(value));
    }
    const body = request.body === undefined ? undefined : JSON.stringify(request.body);
    const headers = {
      ...options.headers,
      accept: 'application/json, */*',
      'user-agent': 'seatrial',
      ...(body && {
        'content-type': request.contentType ?? 'application/json',
        'content-length': Buffer.byteLength(body),
      }),
    };
    const send = server.protocol === 'http:' ? http.request : https.request;
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      send(url, { ...options, method: request.method, headers, signal }, resolve)
        .on('error', reject)
        .end(body);
    });
    if (response.statusCode === 401) credentials = undefined;
    return response;
  }

  return { server: server.origin, kubeConfig, connection, open, close: () => pool?.destroy() };
}
