import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { s3Store } from '../../lib/store/s3-store.ts';

/** What is assumed for one S3 request from a function in the same region. */
export const S3_LATENCY_MS = 25;
const PAGE = 1000;

export interface BucketRequest {
  verb: 'GET' | 'PUT' | 'DELETE' | 'LIST';
  /** Of a listing, its prefix. */
  key: string;
  bytes: number;
}

const refusal = (name: string, httpStatusCode: number) =>
  Object.assign(new Error(name), { name, $metadata: { httpStatusCode } });

/** S3 in memory, noting each request. The real S3 store runs on it: in this process, or from a bundle over loopback. */
export function countingBucket(prefix: string) {
  /** A body may be a function, so that a year of history need not be held. */
  const objects = new Map<string, { body: Buffer | (() => Buffer); ETag: string }>();
  let writes = 0;
  const own = (key: string) => key.slice(prefix.length + 1);
  const note = (verb, key, bytes = 0) => bucket.requests.push({ verb, key: own(key), bytes });

  const commands = {
    GetObjectCommand({ Key }) {
      const found = objects.get(Key);
      const body = typeof found?.body === 'function' ? found.body() : found?.body;
      note('GET', Key, body?.length);
      if (!found) throw refusal('NoSuchKey', 404);
      return { ETag: found.ETag, body, Body: { transformToByteArray: async () => body } };
    },
    PutObjectCommand({ Key, Body, IfNoneMatch, IfMatch }) {
      note('PUT', Key, Body.length);
      const found = objects.get(Key);
      if ((IfNoneMatch && found) || (IfMatch && IfMatch !== found?.ETag)) throw refusal('PreconditionFailed', 412);
      objects.set(Key, { body: Body, ETag: `"${++writes}"` });
      return {};
    },
    DeleteObjectCommand({ Key }) {
      note('DELETE', Key);
      objects.delete(Key);
      return {};
    },
    ListObjectsV2Command({ Prefix, ContinuationToken }) {
      note('LIST', Prefix);
      const keys = [...objects.keys()]
        .filter((key) => key.startsWith(Prefix) && key > (ContinuationToken ?? ''))
        .sort();
      const Contents = keys.slice(0, PAGE).map((Key) => ({ Key }));
      return { Contents, NextContinuationToken: keys.length > PAGE ? keys[PAGE - 1] : undefined };
    },
  };

  async function run(name: string, input: object) {
    if (bucket.latencyMs > 0) await setTimeout(bucket.latencyMs);
    return commands[name](input);
  }

  async function answer(request, response) {
    const { pathname, searchParams } = new URL(request.url, 'http://bucket');
    const Key = decodeURIComponent(pathname).split('/').slice(2).join('/');
    const Body = await buffer(request);
    if (!Key) {
      const query = { Prefix: searchParams.get('prefix'), ContinuationToken: searchParams.get('continuation-token') };
      const { Contents, NextContinuationToken: next } = await run('ListObjectsV2Command', query);
      const items = Contents.map((each) => `<Contents><Key>${each.Key}</Key></Contents>`).join('');
      const more = next ? `<NextContinuationToken>${next}</NextContinuationToken>` : '';
      return response.end(`<ListBucketResult>${items}${more}</ListBucketResult>`);
    }
    const name = { GET: 'GetObjectCommand', PUT: 'PutObjectCommand', DELETE: 'DeleteObjectCommand' }[request.method];
    const { 'if-match': IfMatch, 'if-none-match': IfNoneMatch } = request.headers;
    const { ETag, body } = await run(name, { Key, Body, IfMatch, IfNoneMatch });
    return response.writeHead(200, ETag && { ETag }).end(body);
  }

  const client = { send: (command) => run(command.constructor.name, command.input) };
  const bucket = {
    latencyMs: 0,
    requests: [] as BucketRequest[],
    store: s3Store({ bucket: 'bucket', prefix, client }),
    /** Without a request. */
    seed: (key: string, body: () => Buffer) => objects.set(`${prefix}/${key}`, { body, ETag: `"${++writes}"` }),
    /** The requests since the last call. */
    take: () => bucket.requests.splice(0),
    /** `others` answers what is not for the bucket. */
    async serve(others = (_request, response) => response.writeHead(404).end()) {
      const server = createServer((request, response) => {
        if (!/^\/bucket\b/.test(request.url)) return others(request, response);
        return answer(request, response).catch(({ name, $metadata }) =>
          response.writeHead($metadata?.httpStatusCode ?? 500).end(`<Error><Code>${name}</Code></Error>`),
        );
      });
      server.keepAliveTimeout = 0;
      await once(server.listen(0, '127.0.0.1'), 'listening');
      return {
        endpoint: `http://127.0.0.1:${server.address().port}`,
        close: () => server.close().closeAllConnections(),
      };
    },
  };
  return bucket;
}
