import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import net from 'node:net';
import { kubeconfigFor, startFaultProxy, status } from '../support/fault-proxy.ts';

/**
 * One guard's way to the API server. In a stall it holds the answers' bytes back. In a gap it cuts every connection and
 * afterwards expires every older cursor, as an API server's restart does, but without disturbing the other guards.
 */
export async function startNetwork(labKubeconfig: string, api) {
  let oldestRevision = 0n;
  const server = await startFaultProxy(labKubeconfig, ({ isWatch, query }) =>
    isWatch && BigInt(query.get('resourceVersion')) < oldestRevision
      ? status(410, 'Expired', 'too old resource version')
      : undefined,
  );
  const { port } = new URL(JSON.parse(await readFile(server.kubeconfig, 'utf8')).clusters[0].cluster.server);
  const clients = new Set<net.Socket>();
  let held: (() => void)[] | undefined;
  let isDown = false;

  const relay = net.createServer({ noDelay: true }, (client) => {
    if (isDown) return void client.destroy();
    const upstream = net.connect({ port: Number(port), host: '127.0.0.1', noDelay: true });
    const inTurn = (deliver) => (held ? held.push(deliver) : deliver());
    clients.add(client);
    client.pipe(upstream);
    upstream.on('data', (bytes) => inTurn(() => client.write(bytes)));
    upstream.on('close', () => inTurn(() => client.end()));
    client.on('close', () => {
      clients.delete(client);
      upstream.destroy();
    });
    // A close follows every error.
    for (const socket of [client, upstream]) socket.on('error', () => undefined);
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  const kubeconfig = `${server.kubeconfig}-relayed`;
  await writeFile(kubeconfig, kubeconfigFor(`http://127.0.0.1:${relay.address().port}`));

  function cutAll() {
    for (const client of clients) client.destroy();
  }

  return {
    kubeconfig,
    /** Each returns the function that ends it. */
    stall() {
      held = [];
      return () => {
        for (const deliver of held) deliver();
        held = undefined;
      };
    },
    gap() {
      isDown = true;
      cutAll();
      return async () => {
        oldestRevision = await api.revision();
        isDown = false;
      };
    },
    async close() {
      cutAll();
      relay.close();
      await server.close();
    },
  };
}
