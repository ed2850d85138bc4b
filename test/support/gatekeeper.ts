import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { createAuthority, issue } from '../../lib/lab/hub/pki.ts';

export const base64 = (text: string) => Buffer.from(text).toString('base64');
export const WHO = { method: 'GET', path: '/who' } as const;

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'seatrial-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** An HTTPS server on loopback for one test. It says who called, or answers 401 to a token in `refused`. */
export async function startGatekeeper() {
  const folder = scratchFolder();
  const authority = await createAuthority(folder);
  const { credentials } = await issue(authority, join(folder, 'server'), '/CN=server', ['IP:127.0.0.1']);
  const refused = new Set<string | undefined>();
  const server = createServer({ ...credentials, requestCert: true, rejectUnauthorized: false }, (request, response) => {
    const token = request.headers.authorization?.replace('Bearer ', '');
    const name = request.socket.authorized ? request.socket.getPeerCertificate().subject?.CN : undefined;
    const { 'impersonate-user': as, 'impersonate-group': groups } = request.headersDistinct;
    response.writeHead(refused.has(token) ? 401 : 200).end(JSON.stringify({ token, name, as, groups }));
  }).listen(0, '127.0.0.1');
  // Closing an idle connection can cut a request that is just being sent, a fault that no test asked for.
  server.keepAliveTimeout = 0;
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const address = {
    server: `https://127.0.0.1:${server.address().port}`,
    'certificate-authority-data': base64(credentials.ca),
  };
  return {
    ...{ folder, refused, address },
    certificateFor: async (name: string) => (await issue(authority, join(folder, name), `/CN=${name}`)).credentials,
    kubeconfig: (user: object, cluster: object = {}) =>
      JSON.stringify({
        'current-context': 'here',
        contexts: [{ name: 'here', context: { cluster: 'here', user: 'me' } }],
        clusters: [{ name: 'here', cluster: { ...address, ...cluster } }],
        users: [{ name: 'me', user }],
      }),
  };
}
