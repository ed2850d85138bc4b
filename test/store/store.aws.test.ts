import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, mkdtemp, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import pLimit from 'p-limit';
import { afterAll, beforeAll, beforeEach, describe, expect, it, vi } from 'vitest';
import { Trouble, UsageError } from '../../lib/base/errors.ts';
import { withLock } from '../../lib/store/folder-lock.ts';
import { folderStore } from '../../lib/store/folder-store.ts';
import { keySegment, WORK_FOLDER } from '../../lib/store/keys.ts';
import { openStore } from '../../lib/store/open-store.ts';
import { s3Store } from '../../lib/store/s3-store.ts';
import { memoryStore } from '../support/memory-store.ts';
import { startMinio } from '../support/minio.ts';

let minio;
let scratch;

beforeAll(async () => {
  minio = await startMinio(['results']);
  scratch = await mkdtemp(join(tmpdir(), 'seatrial-store-'));
  for (const [name, value] of Object.entries(minio.env)) vi.stubEnv(name, value);
});

afterAll(async () => {
  await minio?.stop();
  await rm(scratch, { recursive: true, force: true });
});

const locations = { folder: () => join(scratch, randomUUID()), S3: () => `s3://results/team/${randomUUID()}` };
const racers = Array.from({ length: 12 }, (_, index) => `racer ${index}`);
const trouble = (message, remedy) => ({
  name: 'Trouble',
  message: expect.stringMatching(message),
  remedy: expect.stringMatching(remedy),
});

describe.each(['folder', 'S3', 'memory'])('the %s store', (kind) => {
  let store;
  beforeEach(async () => {
    store = kind === 'memory' ? memoryStore() : await openStore(locations[kind]());
  });

  it.each(['', '\uFEFFné ✓\r\n', 'x'.repeat(2_000_000)])('gives back what was put (%#)', async (body) => {
    expect(await store.get('a/b.json')).toBeUndefined();
    await store.put('a/b.json', 'earlier');
    await store.put('a/b.json', body);
    expect((await store.get('a/b.json')).body === body).toBe(true);
    expect(await store.get('a')).toBeUndefined();
  });

  it('lets exactly one racer create a key', async () => {
    const won = await Promise.all(racers.map((racer) => store.create('intent', racer)));
    expect(racers.filter((_, index) => won[index])).toEqual([(await store.get('intent')).body]);
  });

  it('lets exactly one racer swap a version', async () => {
    await store.put('key', 'first');
    const { version } = await store.get('key');
    const won = await Promise.all(racers.map((racer) => store.swap('key', racer, version)));
    expect(racers.filter((_, index) => won[index])).toEqual([(await store.get('key')).body]);
    expect(await store.swap('key', 'late', version)).toBe(false);
  });

  it('does not bring a deleted key back by a swap', async () => {
    await store.put('a/b/key', 'first');
    const { version } = await store.get('a/b/key');
    await store.delete('a/b/key');
    await store.delete('a/b/key');
    expect(await store.swap('a/b/key', 'second', version)).toBe(false);
    expect(await store.list('')).toEqual([]);
    expect(await store.create('a/b', 'third')).toBe(true);
  });

  it('lists by any prefix, sorted', async () => {
    expect(await store.list('runs/')).toEqual([]);
    for (const key of ['runs/b/2', 'runs/a/x/1', 'runs/a-1', 'runs2', 'other']) await store.put(key, key);
    expect(await store.list('runs/a')).toEqual(['runs/a-1', 'runs/a/x/1']);
    expect(await store.list('runs/')).toEqual(['runs/a-1', 'runs/a/x/1', 'runs/b/2']);
    expect(await store.list('')).toEqual(['other', 'runs/a-1', 'runs/a/x/1', 'runs/b/2', 'runs2']);
  });

  it('takes any name as one part of a key', async () => {
    const keys = ['arn:aws:eks:eu-west-1:1:cluster/prod', '..', 'a b+c%20&?#', 'né'].map(
      (name) => `h/${keySegment(name)}`,
    );
    for (const key of [...keys, 'h/raw +%41&é']) await store.put(key, key);
    expect(await store.list('h/')).toEqual([...keys, 'h/raw +%41&é'].sort());
  });

  it.each(['', '../out', 'a/../../out', '/root', 'a//b', 'a/', 'a\\b', 'a\0', `${WORK_FOLDER}/x`])(
    'refuses the key %j',
    async (key) => {
      const calls = [
        store.get(key),
        store.put(key, ''),
        store.create(key, ''),
        store.swap(key, '', 'v'),
        store.delete(key),
      ];
      for (const { reason } of await Promise.allSettled([...calls, store.list(`${key}/`)])) {
        expect(reason).toBeInstanceOf(Trouble);
      }
    },
  );
});

describe.each(['folder', 'S3'])('the %s store, across processes', (kind) => {
  const writer = (...args) =>
    spawn(process.execPath, ['--import', 'tsx', 'test/support/store-writer.ts', ...args.map(String)], {
      stdio: ['ignore', 'pipe', 'inherit'],
    });

  it('loses no update', async () => {
    const location = locations[kind]();
    const store = await openStore(location);
    await store.put('count', '0');
    await Promise.all([1, 2, 3].map(() => once(writer(location, 40, 0), 'exit')));
    expect((await store.get('count')).body).toBe('120 .');
  });

  it('is whole and usable after its writer is killed', async () => {
    const location = locations[kind]();
    const store = await openStore(location);
    await store.put('count', '0');
    for (const delay of [5, 25]) {
      const child = writer(location, Infinity, 3_000_000);
      await once(child.stdout, 'data');
      setTimeout(() => child.kill('SIGKILL'), delay);
      await once(child, 'exit');
      expect(/^\d+ x{3000000}\.$/.test((await store.get('count')).body)).toBe(true);
    }
    await store.delete('count');
    expect(await store.create('other', 'fine')).toBe(true);
    expect(await store.list('o')).toEqual(['other']);
  });
});

describe('the folder store', () => {
  it('takes the lock from a stalled writer, whose late write then fails', async () => {
    const root = locations.folder();
    const store = folderStore(root);
    const stalled = withLock(join(root, WORK_FOLDER), 'key', 'stale', async (staged) => {
      expect(await store.create('key', 'fresh')).toBe(true);
      await rename(staged, join(root, 'key'));
    });
    await expect(stalled).rejects.toMatchObject({ code: 'ENOENT' });
    expect((await store.get('key')).body).toBe('fresh');
    expect(await readdir(join(root, WORK_FOLDER))).toEqual([]);
  });

  it('names a folder that it may not write to', async () => {
    const root = await mkdtemp(join(tmpdir(), 'seatrial-read-only-'));
    await mkdir(join(root, 'store'), { mode: 0o555 });
    // Root may write anywhere, so be nobody for a moment.
    const isRoot = process.geteuid() === 0;
    if (isRoot) process.seteuid(65534);
    const error = await folderStore(join(root, 'store'))
      .put('key', '')
      .catch((reason) => reason);
    if (isRoot) process.seteuid(0);
    await rm(root, { recursive: true });
    expect(error).toMatchObject(trouble(/Cannot write .*store\/key: permission denied/, /--store/));
  });
});

describe('the S3 store', () => {
  it('lists past one page, and leaves out neighbours and folder markers', async () => {
    const put = (Key) => minio.client.send(new PutObjectCommand({ Bucket: 'results', Key, Body: 'x' }));
    const keys = Array.from({ length: 1005 }, (_, index) => String(index)).sort();
    await pLimit(8).map([...keys.map((key) => `many/${key}`), 'many/folder/', 'many-more/1'], put);
    expect(await s3Store({ bucket: 'results', prefix: '/many/' }).list('')).toEqual(keys);
  });

  const interfering = (interfere) => {
    const client = new S3Client(minio.clientConfig);
    let done = false;
    const middleware = (next) => (args) => {
      if (done || args.request.method !== 'PUT') return next(args);
      done = true;
      return interfere(() => next(args));
    };
    client.middlewareStack.add(middleware, { step: 'deserialize', priority: 'high' });
    return s3Store({ bucket: 'results', prefix: randomUUID(), client });
  };

  it('knows that it won when the answer to its write was lost', async () => {
    const store = interfering(async (send) => {
      await send();
      throw Object.assign(new Error('socket hang up'), { code: 'ECONNRESET' });
    });
    expect(await store.create('intent', 'mine')).toBe(true);
    expect(await store.create('intent', 'mine')).toBe(false);
  });

  it('tries again after the 409 that AWS gives to a race', async () => {
    const conflict = { name: 'ConditionalRequestConflict', $metadata: { httpStatusCode: 409 } };
    const store = interfering(() => Promise.reject(Object.assign(new Error('conflict'), conflict)));
    expect(await store.create('intent', 'mine')).toBe(true);
  });

  it('names a missing bucket, and never takes it for a missing key', async () => {
    const store = s3Store({ bucket: 'absent' });
    for (const call of [
      () => store.get('k'),
      () => store.create('k', ''),
      () => store.swap('k', '', 'v'),
      () => store.list(''),
    ]) {
      await expect(call()).rejects.toMatchObject(trouble(/there is no bucket absent/, /Create the bucket/));
    }
  });

  it('tells bad credentials from denied access, and both from no answer', async () => {
    const read = (config) =>
      s3Store({ bucket: 'results', client: new S3Client({ ...minio.clientConfig, ...config }) }).get('key');
    await expect(read({ credentials: { accessKeyId: 'other', secretAccessKey: 'other' } })).rejects.toMatchObject(
      trouble(/no valid AWS credentials/, /AWS_PROFILE/),
    );
    await expect(read({ signer: { sign: async (request) => request } })).rejects.toMatchObject(
      trouble(/s3:\/\/results\/key: access denied/, /s3:GetObject/),
    );
    const stopped = await startMinio();
    await stopped.stop();
    await expect(read({ endpoint: stopped.endpoint })).rejects.toMatchObject(trouble(/did not answer/, /network/));
  });
});

describe('openStore', () => {
  it.each(['', 's3://', 's3://No_Bucket/x', 's3://results/../x', 's3:/results', 'gs://results'])(
    'refuses %j',
    async (location) => {
      await expect(openStore(location)).rejects.toBeInstanceOf(UsageError);
    },
  );

  it('refuses a file', async () => {
    await writeFile(join(scratch, 'file'), '');
    await expect(openStore(join(scratch, 'file/store'))).rejects.toThrow(/a file is in the way/);
  });

  it('reads a bucket with or without a prefix', async () => {
    expect((await openStore('s3://results')).locate('k')).toBe('s3://results/k');
    expect((await openStore('s3://results/a/b/')).locate('k')).toBe('s3://results/a/b/k');
  });
});
