import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, mkdtemp, readdir, readFile, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { cacheDir, cached } from '../../lib/lab/fetch/cache.ts';
import { fetchCoreDns } from '../../lib/lab/fetch/coredns.ts';
import { GO_ARCH } from '../../lib/lab/fetch/images.ts';
import { fetchKubernetes, KUBERNETES_DOWNLOADS } from '../../lib/lab/fetch/kubernetes.ts';
import { chooseSource } from '../../lib/lab/fetch/sources.ts';

let cache;
let lines;

beforeEach(async () => {
  const dir = await mkdtemp(join(tmpdir(), 'seatrial-cache-'));
  lines = [];
  cache = { dir, progress: (line) => lines.push(line) };
  return () => rm(dir, { recursive: true });
});

const writing = (text) => (dir) => writeFile(join(dir, 'file'), text);
const contentOf = (dir) => readFile(join(dir, 'file'), 'utf8');

describe('the cache', () => {
  test('is under the XDG cache folder unless SEATRIAL_CACHE names another', () => {
    expect(cacheDir({ XDG_CACHE_HOME: '/x' })).toBe('/x/seatrial');
    expect(cacheDir({ XDG_CACHE_HOME: '/x', SEATRIAL_CACHE: '/y' })).toBe('/y');
    expect(cacheDir({ XDG_CACHE_HOME: '', SEATRIAL_CACHE: '' })).toMatch(/\/\.cache\/seatrial$/);
  });

  test('fills an entry once', async () => {
    await cached(cache, 'thing', writing('first'));
    expect(await contentOf(await cached(cache, 'thing', writing('second')))).toBe('first');
  });

  test('keeps nothing of a fetch that fails midway', async () => {
    const failing = async (dir) => {
      await writing('half')(dir);
      throw new Error('cut off');
    };
    await expect(cached(cache, 'thing', failing)).rejects.toThrow('cut off');
    expect(await readdir(cache.dir)).toEqual([]);
  });

  test('never serves the work of a killed process, and removes it once it is old', async () => {
    const module = new URL('../../lib/lab/fetch/cache.ts', import.meta.url);
    const script = `
      const { cached } = await import(${JSON.stringify(module)});
      const { writeFileSync } = await import('node:fs');
      await cached({ dir: process.argv[1] }, 'thing', (dir) => {
        writeFileSync(dir + '/file', 'half');
        process.kill(process.pid, 'SIGKILL');
      });`;
    const killed = spawnSync(process.execPath, ['--import=tsx', '--input-type=module', '-e', script, cache.dir]);
    expect(killed.signal).toBe('SIGKILL');
    const [leftover] = await readdir(cache.dir);

    expect(await contentOf(await cached(cache, 'thing', writing('whole')))).toBe('whole');
    expect(await readdir(cache.dir)).toContain(leftover);

    await utimes(join(cache.dir, leftover), 0, 0);
    await cached(cache, 'other', writing(''));
    expect(await readdir(cache.dir)).not.toContain(leftover);
  });

  test('gives rivals the same whole entry and keeps only that one', async () => {
    const rivals = ['a', 'b', 'c'];
    let arrived = 0;
    const fill = (name) => async (dir) => {
      arrived++;
      await expect.poll(() => arrived, { timeout: 30_000 }).toBe(rivals.length);
      await writing(name)(dir);
    };
    const dirs = await Promise.all(rivals.map((name) => cached(cache, 'thing', fill(name))));
    expect(new Set(dirs).size).toBe(1);
    expect(rivals).toContain(await contentOf(dirs[0]));
    expect((await readdir(cache.dir)).sort()).toEqual(['thing', basename(dirs[0])]);
  });

  test('fills an entry again after its folder was deleted', async () => {
    await rm(await cached(cache, 'thing', writing('first')), { recursive: true });
    expect(await contentOf(await cached(cache, 'thing', writing('second')))).toBe('second');
  });

  test('says so when it cannot be written', async () => {
    await writing('')(cache.dir);
    await expect(cached({ ...cache, dir: join(cache.dir, 'file') }, 'thing', writing(''))).rejects.toMatchObject({
      message: expect.stringContaining('cannot write to the cache'),
      remedy: expect.stringContaining('SEATRIAL_CACHE'),
    });
  });
});

describe('the source of Kubernetes', () => {
  test('is conda-forge when a conda program is on PATH, else the official downloads', async () => {
    const PATH = join(cache.dir, 'bin');
    await mkdir(PATH);
    expect(chooseSource(KUBERNETES_DOWNLOADS, { PATH })).toEqual({
      kind: 'downloads',
      url: 'https://dl.k8s.io/release',
    });
    for (const name of ['conda', 'mamba', 'micromamba']) {
      await writeFile(join(PATH, name), '', { mode: 0o755 });
      expect(chooseSource(KUBERNETES_DOWNLOADS, { PATH })).toEqual({ kind: 'conda', program: join(PATH, name) });
    }
    expect(
      chooseSource(KUBERNETES_DOWNLOADS, { PATH, SEATRIAL_KUBERNETES_DOWNLOADS: 'http://127.0.0.1:1/k8s/' }),
    ).toEqual({
      kind: 'downloads',
      url: 'http://127.0.0.1:1/k8s',
    });
  });
});

describe('release downloads', () => {
  /** Serves 1.34.3 in the layout of the official downloads. `kubelet` may answer for that one file instead. */
  async function serveRelease(kubelet?) {
    const server = createServer(({ url }, response) => {
      const [, name, sum] = new RegExp(`^/v1.34.3/bin/linux/${GO_ARCH}/([a-z-]+)(.sha256)?$`).exec(url) ?? [];
      if (!name) response.writeHead(404).end();
      else if (sum) response.end(`${createHash('sha256').update(`the ${name}`).digest('hex')}\n`);
      else if (name === 'kubelet' && kubelet) kubelet(response);
      else response.end(`the ${name}`);
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    return { kind: 'downloads', url: `http://127.0.0.1:${server.address().port}` } as const;
  }

  test('arrive as six programs, with a line of progress each, and are not fetched twice', async () => {
    const source = await serveRelease();
    const { version, bin } = await fetchKubernetes(cache, 'v1.34.3', source);
    expect(version).toBe('1.34.3');
    expect(await readdir(bin)).toHaveLength(6);
    expect(await readFile(join(bin, 'kubelet'), 'utf8')).toBe('the kubelet');
    expect((await stat(join(bin, 'kubelet'))).mode & 0o100).not.toBe(0);
    await fetchKubernetes(cache, '1.34.3', source);
    expect(lines.filter((line) => line.startsWith('Fetching'))).toHaveLength(6);
  });

  test.each([
    ['is changed', (response) => response.end('another kubelet'), /kubelet does not match its checksum/],
    ['is refused', (response) => response.writeHead(503).end(), /kubelet: HTTP 503/],
    [
      'is cut off',
      (response) => response.writeHead(200, { 'content-length': 99 }).write('the', () => response.destroy()),
      /cannot download .*kubelet: /,
    ],
  ])('are not kept when one file %s', async (_, kubelet, message) => {
    await expect(fetchKubernetes(cache, '1.34.3', await serveRelease(kubelet))).rejects.toThrow(message);
    expect(await readdir(cache.dir)).toEqual([]);
  });

  test('of a version that does not exist point at the version', async () => {
    await expect(fetchKubernetes(cache, '1.99.0', await serveRelease())).rejects.toMatchObject({
      message: expect.stringContaining('HTTP 404'),
      remedy: 'Check that this Kubernetes version exists.',
    });
  });
});

test("CoreDNS's release archive becomes an image that holds the program", async () => {
  await writeFile(join(cache.dir, 'coredns'), 'the program');
  const release = execFileSync('tar', ['-C', cache.dir, '-cz', 'coredns']);
  const name = `coredns_1.8.4_linux_${GO_ARCH}.tgz`;
  const files = {
    [`/v1.8.4/${name}`]: release,
    [`/v1.8.4/${name}.sha256`]: `${createHash('sha256').update(release).digest('hex')}  ${name}\n`,
  };
  const server = createServer(({ url }, response) => response.writeHead(url in files ? 200 : 404).end(files[url]));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());

  const image = await fetchCoreDns(cache, { kind: 'downloads', url: `http://127.0.0.1:${server.address().port}` });
  const extract = (input, file) => execFileSync('tar', ['-xO', file], { input });
  const archive = await readFile(image);
  expect(JSON.parse(extract(archive, 'manifest.json'))).toMatchObject([{ RepoTags: ['lab.invalid/coredns:1.8.4'] }]);
  expect(String(extract(extract(archive, 'layer.tar'), './coredns'))).toBe('the program');
});
