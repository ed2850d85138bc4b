import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished, vi } from 'vitest';

/** For one test, a loopback server takes the place of one AWS service. `answer` gives `{ status, headers, body }`. */
export async function standInFor(service: string, answer) {
  const server = createServer(async (request, response) => {
    const { url, headers } = request;
    const { status = 200, body, ...more } = await answer({ url, headers, body: await text(request) });
    response.writeHead(status, more.headers).end(typeof body === 'string' ? body : JSON.stringify(body));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  vi.stubEnv(`AWS_ENDPOINT_URL_${service}`, `http://127.0.0.1:${server.address().port}`);
  onTestFinished(() => void server.close().closeAllConnections());
}

export const awsError = (status: number, type: string, message: string) => ({
  status,
  headers: { 'x-amzn-errortype': type },
  body: { message },
});
