import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { proberCommand, ticksIn } from '../../lib/kit/traffic/prober.ts';
import { cacheDir } from '../../lib/lab/fetch/cache.ts';
import { fetchTools } from '../../lib/lab/fetch/tools.ts';
import { scratchFolder } from '../support/cli.ts';
import { needsLab } from '../support/lab.ts';

needsLab();

const ANSWERS = {
  '/ok': 'HTTP/1.1 200 OK\r\nVia: HTTP/1.1 proxy\r\nContent-Length: 2\r\n\r\nhi',
  '/moved': 'HTTP/1.1 302 Found\r\nLocation: /followed\r\n\r\n',
  '/down': 'HTTP/1.1 503 Unavailable\r\n\r\n',
  '/short': 'HTTP/1.1 200 OK\r\ncontent-length: 20\r\n\r\nhi',
  '/other': '-ERR secret\r\n',
};

test("the prober's script, under the lab's busybox, judges the first answer and sends only what it was given", async () => {
  const requests = [];
  const server = createServer((socket) => {
    socket
      .on('error', () => {})
      .once('data', (data) => {
        requests.push(String(data));
        socket.end(ANSWERS[String(data).split(' ')[1]] ?? '');
      });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const place = { ip: '127.0.0.1', port: server.address().port };
  const get = (path, statuses = []) => ({ how: 'get', ...place, path, statuses, headers: ['X-Text: $(id); `id` *'] });
  const asks = [
    ...Object.keys(ANSWERS).map((path) => get(path)),
    get('/down', [503]),
    get('/ok', [204]),
    { how: 'connect', ...place },
    { how: 'connect', ...place, port: 9 },
  ];
  const { script, args } = proberCommand('ns', asks, { beatMs: 500, timeoutMs: 30_000 }, false);
  const applets = scratchFolder();
  execFileSync(join(await fetchTools({ dir: cacheDir(), progress() {} }), 'bin/busybox'), ['--install', '-s', applets]);
  const prober = spawn(join(applets, 'sh'), ['-c', script, 'sh', ...args], { env: { PATH: applets }, detached: true });
  onTestFinished(() => {
    process.kill(-prober.pid, 'SIGKILL');
    server.close();
  });
  let log = '';
  prober.stdout.on('data', (data) => (log += data));
  const seen = () => {
    const { ticks } = ticksIn(log.replace(/^(?=.)/gm, 'T '));
    return asks.map(
      (_, target) =>
        ticks.flatMap(({ failures }) => failures).find((each) => each.target === target)?.error ??
        ticks.some(({ successes }) => successes[target] > 0),
    );
  };
  await expect
    .poll(seen, { timeout: 45_000 })
    .toEqual([
      true,
      true,
      'HTTP 503',
      'the answer was cut short',
      'no HTTP answer',
      true,
      'HTTP 200',
      true,
      expect.stringContaining('refused'),
    ]);
  expect(
    requests.filter((request) => !request.includes('\r\nX-Text: $(id); `id` *\r\n') || request.includes('/followed')),
  ).toEqual([]);
});
