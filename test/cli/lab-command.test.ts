import { mkdtemp, readdir, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { UsageError } from '../../lib/base/errors.ts';
import { labCommand } from '../../lib/cli/commands/lab.ts';
import { whyUnavailable } from '../../lib/lab/availability.ts';

const lab = (...args) => labCommand().parseAsync(args, { from: 'user' });
let dir;

beforeEach(async () => {
  dir = await mkdtemp(join(tmpdir(), 'seatrial-command-'));
  return () => rm(dir, { recursive: true });
});
afterEach(() => vi.restoreAllMocks());

describe('seatrial lab', () => {
  test.each([
    [['--nodes', 'many'], '--nodes takes a number from 0 to 50, not "many"'],
    [['--nodes', '-1'], '--nodes takes a number from 0 to 50, not "-1"'],
    [['--nodes', '51'], 'a lab has 0 to 50 nodes, not 51'],
    [['--kubernetes', '1.34'], '"1.34" is not a Kubernetes version: give all three numbers, as in 1.34.3'],
    [['--kubernetes', '1.9.0'], 'the lab runs Kubernetes 1.17 and later, not 1.9.0'],
    [['--dir', ''], '--dir is empty: name a folder'],
  ])('up %j is bad usage and makes nothing', async (args, message) => {
    await expect(lab('up', '--dir', dir, ...args)).rejects.toEqual(new UsageError(message));
    expect(await readdir(dir)).toEqual([]);
  });

  test('up leaves a folder with other files in it alone', async () => {
    await writeFile(join(dir, 'kubeconfig'), 'mine');
    await expect(lab('up', '--dir', dir)).rejects.toThrow('holds other files');
    await expect(lab('up', '--dir', join(dir, 'kubeconfig'))).rejects.toThrow(/cannot use .* not a directory/);
    expect(await readdir(dir)).toEqual(['kubeconfig']);
  });

  test('down with no lab says so and succeeds', async () => {
    const log = vi.spyOn(console, 'log').mockReturnValue();
    await lab('down', '--dir', dir);
    expect(log).toHaveBeenCalledWith(`No lab is running in ${dir}.`);
  });

  test('kubeconfig with no lab is bad usage', async () => {
    await expect(lab('kubeconfig', '--dir', dir)).rejects.toEqual(new UsageError(`no lab is running in ${dir}`));
  });

  test('every help page has examples', () => {
    const command = labCommand();
    for (const each of [command, ...command.commands]) {
      let help = '';
      each.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
      expect(help).toMatch(/Examples:\n.*seatrial lab /);
    }
  });
});

describe('where the lab cannot run', () => {
  const linux = { platform: 'linux', arch: 'x64', isRoot: true, has: () => true, namespaceRefusal: () => undefined };
  const without = (name) => (program) => program !== name;

  test.each([
    [{ platform: 'darwin' }, 'needs Linux, and this is macOS'],
    [{ arch: 's390x' }, 'this is s390x'],
    [{ has: without('apt-get') }, 'needs Debian or Ubuntu'],
    [{ has: without('openssl') }, 'needs openssl'],
    [{ isRoot: false, has: without('sudo') }, 'needs root or sudo'],
    [{ namespaceRefusal: () => 'Operation not permitted' }, 'only when privileged (Operation not permitted)'],
  ])('two lines say why and how to use another cluster: $1', (change, reason) => {
    expect(whyUnavailable({ ...linux, ...change })?.split('\n')).toEqual([
      expect.stringContaining(reason),
      expect.stringMatching(/kind create cluster.*seatrial run/),
    ]);
  });

  test('does not include Linux with root, or with sudo', () => {
    expect(whyUnavailable({ ...linux, has: without('sudo') })).toBeUndefined();
    expect(whyUnavailable({ ...linux, isRoot: false })).toBeUndefined();
  });
});
