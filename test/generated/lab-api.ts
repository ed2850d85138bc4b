import { readFileSync } from 'node:fs';
import https from 'node:https';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { parse } from 'yaml';
import { API_VERSIONS } from './manifests.ts';

function pathOf({ kind, metadata: { namespace } = {} }) {
  const root = API_VERSIONS[kind] ? `/apis/${API_VERSIONS[kind]}` : rootOf(kind);
  return `${root}${namespace ? `/namespaces/${namespace}` : ''}/${kind.toLowerCase()}s`;
}

const rootOf = (kind) => (kind === 'CustomResourceDefinition' ? '/apis/apiextensions.k8s.io/v1' : '/api/v1');

/** A client that goes straight to the lab's API server, and shares nothing with the one under test. */
export function labApi(kubeconfig: string) {
  const { clusters, users } = parse(readFileSync(kubeconfig, 'utf8'));
  const [{ cluster }, { user }] = [clusters[0], users[0]];
  const decode = (data) => data && Buffer.from(data, 'base64');
  const agent = new https.Agent({
    keepAlive: true,
    ca: decode(cluster['certificate-authority-data']),
    cert: decode(user['client-certificate-data']),
    key: decode(user['client-key-data']),
  });
  const bearer = user.token && { authorization: `Bearer ${user.token}` };
  let isClosed = false;

  const open = (method, path, body = undefined, type = 'json') =>
    new Promise((resolve, reject) => {
      const sent = JSON.stringify(body) ?? '';
      const headers = { ...bearer, 'content-type': `application/${type}`, 'content-length': Buffer.byteLength(sent) };
      https
        .request(cluster.server + path, { method, agent, headers }, resolve)
        .on('error', reject)
        .end(sent);
    });

  /** Resolves to undefined on the refusals that races with controllers bring: gone, there already, not yet. */
  async function send(...request) {
    const response = await open(...request);
    const body = await text(response);
    if (response.statusCode < 300) return JSON.parse(body);
    if ([404, 409, 429].includes(response.statusCode) || body.includes('being terminated')) return undefined;
    throw new Error(`${request[0]} ${request[1]}: ${body}`);
  }

  const pathTo = (object) => `${pathOf(object)}/${object.metadata.name}`;
  const preconditionsOf = ({ metadata: { uid } }) => uid && { uid };

  return {
    get: (object) => send('GET', pathTo(object)),
    create: (manifest) => send('POST', pathOf(manifest), manifest),
    patch: (object, patch) => send('PATCH', pathTo(object), patch, 'merge-patch+json'),
    remove: (object, propagationPolicy = 'Background') =>
      send('DELETE', pathTo(object), { propagationPolicy, preconditions: preconditionsOf(object) }),
    evict: (pod) =>
      send('POST', `${pathTo(pod)}/eviction`, {
        apiVersion: 'policy/v1',
        kind: 'Eviction',
        metadata: { name: pod.metadata.name },
        deleteOptions: { preconditions: preconditionsOf(pod) },
      }),
    /** Does nothing to a later pod of the same name. */
    async setCondition(pod, condition) {
      const patch = { metadata: { uid: pod.metadata.uid }, status: { conditions: [condition] } };
      await send('PATCH', `${pathTo(pod)}/status`, patch, 'strategic-merge-patch+json').catch((error) => {
        if (!error.message.includes('metadata.uid')) throw error;
      });
    },
    /** Undefined while the server's cache of that kind is not ready. */
    listFromCache: (kind) => send('GET', `${pathOf({ kind })}?resourceVersion=0`),
    revision: async () => BigInt((await send('GET', '/api/v1/namespaces?limit=1')).metadata.resourceVersion),
    /** Every change of a kind in all namespaces, from a revision until `close`. Rejects if one may have been missed. */
    async watch(kind, revision, onChange) {
      let from = revision;
      try {
        while (!isClosed) {
          const input = await open('GET', `${pathOf({ kind })}?watch=true&resourceVersion=${from}`);
          for await (const line of createInterface({ input })) {
            const { type, object } = JSON.parse(line);
            if (!object || type === 'ERROR') throw new Error(`the watch of ${kind} broke: ${line}`);
            from = object.metadata.resourceVersion;
            onChange(type.toLowerCase(), object);
          }
        }
      } catch (error) {
        if (!isClosed) throw error;
      }
    },
    close() {
      isClosed = true;
      agent.destroy();
    },
  };
}
