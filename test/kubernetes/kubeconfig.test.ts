import { execFileSync, spawn } from 'node:child_process';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { afterEach, expect, it, vi } from 'vitest';
import { loadKubeconfig, parseKubeconfig } from '../../lib/kubernetes/client/kubeconfig.ts';
import { proxyFromEnvironment } from '../../lib/kubernetes/client/proxy.ts';
import { commandHook } from '../../lib/providers/command-hook.ts';
import { scratchFolder } from '../support/gatekeeper.ts';

const CLEAN = `current-context: staging
contexts:
  - { name: staging, context: { cluster: staging, user: me } }
clusters:
  - name: staging
    cluster: { server: "https://staging.example:6443", certificate-authority: pki/ca.crt }
users:
  - name: me
    user:
      token: hush-hush
`;

afterEach(() => vi.unstubAllEnvs());

function saved(content, name = 'config') {
  const path = join(scratchFolder(), name);
  writeFileSync(path, content);
  return path;
}

it.each([
  ['a byte order mark and CRLF', `\uFEFF${CLEAN.replaceAll('\n', '\r\n')}`],
  ["PowerShell's UTF-16", Buffer.from(`\uFEFF${CLEAN}`, 'utf16le')],
  ['document markers', `---\n${CLEAN}---\n`],
  ['empty keys', `preferences:\n${CLEAN}      exec:\n      as-groups:\n`],
  ['the token as a block', CLEAN.replace('hush-hush', '|\n        hush-hush')],
  ['an anchor', `x: &me { token: hush-hush }\n${CLEAN.replace('token: hush-hush', '<<: *me')}`],
  ['no scheme', CLEAN.replace('https://', '')],
])('a kubeconfig with %s reads like a clean one, its paths relative to itself', async (_, content) => {
  const path = saved(content);
  const kubeConfig = await loadKubeconfig({ path });
  expect(kubeConfig.getCurrentUser().token).toBe('hush-hush');
  expect(kubeConfig.getCurrentCluster()).toMatchObject({
    server: 'https://staging.example:6443',
    caFile: join(path, '../pki/ca.crt'),
  });
});

it('merges the files of KUBECONFIG, the first winning, and passes over one that is absent', async () => {
  const first = saved('users: [{ name: me, user: { token: first } }]');
  vi.stubEnv('KUBECONFIG', [`${first}.absent`, first, saved(CLEAN)].join(delimiter));
  expect((await loadKubeconfig({})).getCurrentUser().token).toBe('first');
});

it('reads a file of 16 MiB, and refuses one byte more', async () => {
  const full = `${CLEAN}#`.padEnd(16 * 2 ** 20);
  expect((await loadKubeconfig({ path: saved(full) })).getCurrentContext()).toBe('staging');
  await expect(loadKubeconfig({ path: saved(`${full} `) })).rejects.toThrow('is too large: the limit is 16 MiB');
});

it.each([
  ['a path', (path) => ({ path })],
  ['a path and a context', (path) => ({ path, context: 'staging' })],
  ['KUBECONFIG', (path) => vi.stubEnv('KUBECONFIG', path) && {}],
])('a pipe given as %s can be loaded twice, and a hook gets a private copy while it runs', async (_, given) => {
  const pipe = join(scratchFolder(), 'pipe');
  execFileSync('mkfifo', [pipe]);
  spawn('cp', [saved(CLEAN), pipe]);
  const source = given(pipe);
  expect((await loadKubeconfig(source)).getCurrentUser().token).toBe('hush-hush');
  expect((await loadKubeconfig(source)).getCurrentUser().token).toBe('hush-hush');

  const lines = [];
  const command = 'copy=$(echo "$KUBECONFIG" | cut -d: -f2); find "$copy" -type f -perm 600 -print -exec cat {} +';
  await commandHook('upgrade', command, source).run({
    runId: 'r',
    cluster: 'staging',
    begin: async () => ({ ended: async () => undefined }),
    say: (line) => lines.push(line.replace('upgrade hook: ', '')),
  });
  const [copy, ...content] = lines;
  expect(content).toEqual(CLEAN.trimEnd().split('\n'));
  expect(existsSync(copy)).toBe(false);
});

it('has no default address to fall back on', async () => {
  const home = scratchFolder();
  mkdirSync(join(home, '.kube'));
  vi.stubEnv('HOME', home);
  vi.stubEnv('KUBECONFIG', '');
  await expect(loadKubeconfig({})).rejects.toThrow(`no kubeconfig at ${home}/.kube/config`);
});

it.each([
  [CLEAN.replace('hush-hush', 'hush-hush: [x'), 'line 10 is not valid YAML'],
  [CLEAN.replace('hush-hush', '*hush-hush'), 'line 10 is not valid YAML'],
  [`${CLEAN}      exec: { args: [hush-hush] }\n`, 'line 11: users.0.user.exec.command has the wrong form'],
  [CLEAN.replace('      token', '\ttoken'), 'line 10: indent with spaces, not tabs'],
  ['hush-hush', 'line 1: its top level has the wrong form'],
  [CLEAN.replace('current-context: staging', 'current-context: stagin'), 'Did you mean "staging"?'],
  [CLEAN.replace('current-context: staging', ''), 'has no current context; give --context, one of: staging'],
  [CLEAN.replace('user: me', 'user: mee'), 'unknown user "mee". Did you mean "me"?'],
  [CLEAN.replace('cluster: staging', 'cluster: other'), 'names no cluster with a server'],
  [
    CLEAN.replace('{ server', '{ proxy-url: "http://me:hush-hush@[", server'),
    'proxy-url or HTTPS_PROXY is not an address',
  ],
  [`${CLEAN}x: ${'['.repeat(100_000)}`, 'line 11: nested too deeply'],
])('a mistake is named, and no token with it (%#)', (text, message) => {
  expect(() => parseKubeconfig(text, 'it')).toThrow(message);
  expect(() => parseKubeconfig(text, 'it')).not.toThrow('hush');
});

it('gives the proxy of the environment to whatever connects, unless the kubeconfig has its own', () => {
  for (const name of ['NO_PROXY', 'no_proxy']) vi.stubEnv(name, '');
  vi.stubEnv('HTTPS_PROXY', '127.0.0.1:3128');
  const proxyOf = (text) => parseKubeconfig(text, 'it').getCurrentCluster().proxyUrl;
  expect(proxyOf(CLEAN)).toBe('http://127.0.0.1:3128');
  expect(proxyOf(CLEAN.replace('{ server', '{ proxy-url: "socks5://127.0.0.1:1", server'))).toBe(
    'socks5://127.0.0.1:1',
  );
});

it.each([
  ['api.corp.example', 'corp.example', false],
  ['api.corp.example', 'other.example, .CORP.example', false],
  ['api.corp.example', '*.corp.example', false],
  ['api.corp.example', '*', false],
  ['api.corp.example:6443', 'corp.example:6443', false],
  ['api.corp.example:6443', 'corp.example:443', true],
  ['api.notcorp.example', 'corp.example', true],
  ['192.0.2.7:6443', '192.0.2.0/24', false],
  ['192.0.2.7', '192.0.2.7', false],
  ['192.0.2.7', '192.0.2.128/25,nonsense/8', true],
  ['[2001:db8::1]', '2001:db8::/32', false],
  ['[2001:db8::1]', '2001:db8::1', false],
  ['127.0.0.1', '', false],
  ['localhost', '', false],
])('%s with NO_PROXY=%s goes by the proxy: %s', (host, no_proxy, isProxied) => {
  const env = { HTTPS_PROXY: '', NO_PROXY: '', https_proxy: 'the proxy', no_proxy };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  const proxy = proxyFromEnvironment(new URL(`https://${host}`));
  expect(proxy).toBe(isProxied ? 'the proxy' : undefined);
});
