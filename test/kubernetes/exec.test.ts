import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { systemClock } from '../../lib/base/clock.ts';
import { attempt } from '../../lib/kit/pods/commands.ts';
import { wasRefused } from '../../lib/kubernetes/client/answers.ts';
import { connectCluster } from '../../lib/kubernetes/client/client.ts';
import { exec, outputOf } from '../../lib/kubernetes/client/exec.ts';
import { parseKubeconfig } from '../../lib/kubernetes/client/kubeconfig.ts';
import { kubeconfigFor } from '../support/fault-proxy.ts';

// The ways in which a conversation breaks. Whole ones are tested on a real kubelet, in test/scenarios/nfs-cleanup/scenario.slow.test.ts.

const POD = { namespace: 'ns', name: 'pod' };
const [STDOUT, ENDING] = [1, 3];

/** One binary WebSocket message, of under 64 KiB. */
function frame(stream, text) {
  const body = Buffer.concat([Buffer.of(stream), Buffer.from(text)]);
  const length = body.length < 126 ? [body.length] : [126, body.length >> 8, body.length & 255];
  return Buffer.concat([Buffer.of(0x82, ...length), body]);
}

function accept({ headers }, socket) {
  const key = createHash('sha1').update(`${headers['sec-websocket-key']}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`);
  const lines = ['HTTP/1.1 101 Switching Protocols', 'Upgrade: websocket', 'Connection: Upgrade'];
  lines.push(`Sec-WebSocket-Accept: ${key.digest('base64')}`, 'Sec-WebSocket-Protocol: v4.channel.k8s.io');
  socket.write(`${lines.join('\r\n')}\r\n\r\n`);
}

const saying =
  (...frames) =>
  (request, socket) => {
    accept(request, socket);
    socket.end(Buffer.concat(frames));
  };

async function clusterWhere(onUpgrade, onRequest = (_, response) => response.writeHead(400).end()) {
  const server = createServer(onRequest).on('upgrade', (request, socket) => {
    onTestFinished(() => void socket.destroy());
    onUpgrade(request, socket.on('error', () => undefined).resume());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const kubeconfig = kubeconfigFor(`http://127.0.0.1:${server.address().port}/prefix/`);
  const cluster = connectCluster(parseKubeconfig(kubeconfig, 'test'), systemClock);
  onTestFinished(() => {
    cluster.close();
    server.close();
  });
  return cluster;
}

test("a character split between messages is whole, and the server's path prefix is kept", async () => {
  const halves = [...Buffer.from('é')].map((byte) => frame(STDOUT, [byte]));
  let url;
  const cluster = await clusterWhere((request, socket) => {
    url = request.url;
    saying(frame(ENDING, ''), ...halves, frame(ENDING, '{"status":"Success"}'))(request, socket);
  });
  expect(await exec(cluster, POD, ['a'])).toEqual({ status: 0, stdout: 'é', stderr: '' });
  expect(url).toMatch(/^\/prefix\/api\/v1\/namespaces\/ns\/pods\/pod\/exec\?/);
});

test.for([
  ['the connection closes after some output', [frame(STDOUT, 'clean')], 'closed before the command ended'],
  [
    'the runtime fails',
    [frame(ENDING, '{"status":"Failure","message":"no container","details":{"causes":[{}]}}')],
    'no container',
  ],
  ['the ending is cut off', [frame(ENDING, '{"status":"Succ')], 'gave no exit status'],
  ['the ending is plain text', [frame(ENDING, 'it broke')], 'it broke'],
  ['the output has no end', Array(20).fill(frame(STDOUT, 'x'.repeat(60_000))), 'more than 1 MiB'],
])('there is no answer when %s', async ([, frames, words]) => {
  await expect(outputOf(await clusterWhere(saying(...frames)), POD, 'true')).rejects.toThrow(words);
});

test.for([
  ['the handshake', () => undefined],
  ['the command', accept],
])('the deadline holds when %s never ends', async ([, onUpgrade]) => {
  await expect(exec(await clusterWhere(onUpgrade), POD, ['a'], 200)).rejects.toThrow('no answer in 0.2 s');
});

const refusing = (code) => (_, socket) => socket.end(`HTTP/1.1 ${code} No\r\nContent-Length: 0\r\n\r\n`);

test("denied access is thrown with the server's own words, and is not tried again", async () => {
  const cluster = await clusterWhere(refusing(403), (_, response) =>
    response.writeHead(403).end('cannot get pods/exec'),
  );
  const error = await attempt(() => exec(cluster, POD, ['a'])).catch((thrown) => thrown);
  expect(wasRefused(error, 403)).toBe(true);
  expect(error.message).toContain('cannot get pods/exec');
});

test('a handshake that alone is denied names the verbs that it takes', async () => {
  await expect(exec(await clusterWhere(refusing(403)), POD, ['a'])).rejects.toThrow('get and create on pods/exec');
});

test('an unreachable kubelet is a recorded failure', async () => {
  const cluster = await clusterWhere(refusing(500));
  expect(await attempt(() => exec(cluster, POD, ['a']))).toMatchObject({ error: expect.stringContaining('500') });
});
