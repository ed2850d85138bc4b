import { execFile } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { isLabRunning, openLab, startLab } from '../../lib/lab/lab.ts';
import { kubectl, needsLab } from '../support/lab.ts';
import { patiently, processesOf, readOr, startOwner, stillRunning } from '../support/lab-probes.ts';

needsLab();

const OWNER = [process.execPath, '--import=tsx', 'test/support/lab-owner.ts'];

async function seatrialLab(...args) {
  const script = `
    const { labCommand } = await import('./lib/cli/commands/lab.ts');
    await labCommand().parseAsync(${JSON.stringify(args)}, { from: 'user' });`;
  return (await promisify(execFile)(process.execPath, ['--import=tsx', '--input-type=module', '-e', script])).stdout;
}

async function scratch() {
  const dir = await mkdtemp(join(tmpdir(), 'seatrial-lifetime-'));
  onTestFinished(() => rm(dir, { recursive: true, force: true }));
  return dir;
}

test('kill -9 of its owner leaves nothing once another has started; Ctrl-C leaves the lab for its owner to stop', async () => {
  const links = readdirSync('/sys/class/net');
  const env = { ...process.env, TMPDIR: await scratch() };
  const first = await startOwner(OWNER, env);
  const pids = await processesOf(first.dir);
  expect(pids.map((pid) => readOr(`/proc/${pid}/comm`).trim())).toEqual(
    expect.arrayContaining(['etcd', 'kubelet', 'containerd', 'sleep']),
  );

  process.kill(first.pid, 'SIGKILL');
  await expect.poll(() => stillRunning(pids), patiently).toEqual([]);
  expect(readOr('/proc/self/mountinfo')).not.toContain(first.dir);
  expect(readdirSync('/sys/class/net')).toEqual(links);
  expect(readdirSync(join(first.dir, 'state'))).toEqual([]);

  // Ctrl-C goes to the whole process group.
  const second = await startOwner(OWNER, env);
  expect(existsSync(first.dir)).toBe(false);
  const morePids = await processesOf(second.dir);
  process.kill(-second.pid, 'SIGINT');
  expect(await second.closed).toEqual([0, null]);
  expect(second.said()).toContain('after Ctrl-C: sleeper');
  expect(stillRunning(morePids)).toEqual([]);
  expect(existsSync(second.dir)).toBe(false);
});

test('lab up outlives its command, even in a long and odd folder, until lab down', async () => {
  const dir = join(await scratch(), `it's a "lab", $HOME ${'x'.repeat(110)}`);
  onTestFinished(() => seatrialLab('down', '--dir', dir));
  expect(await seatrialLab('up', '--nodes', '1', '--kube-proxy', 'none', '--dir', dir)).toContain('export KUBECONFIG=');
  expect(await seatrialLab('kubeconfig', '--dir', dir)).toBe(`${dir}/kubeconfig\n`);
  expect(await kubectl(await openLab(dir), 'get', 'nodes,pods', '-A', '-o', 'name')).toBe('node/node-1\n');
  await expect((await openLab(dir)).break({ kind: 'coredns-stopped' })).rejects.toThrow('without kube-proxy');
  await expect(startLab({ dir, lifetime: 'attached' })).rejects.toThrow('a lab is already running');

  const pids = await processesOf(dir);
  expect(await seatrialLab('down', '--dir', dir)).toBe('The lab is down.\n');
  expect(stillRunning(pids)).toEqual([]);
  expect(readdirSync(dir).sort()).toEqual(['logs', 'seatrial-lab.json']);
});

test("a failed boot quotes the culprit's log and stops; its folder serves again, and deleting that ends a lab", async () => {
  const dir = await scratch();
  const failed = startLab({ dir, nodes: 0, lifetime: 'detached', apiServerFlags: ['--no-such-flag'] });
  await expect(failed).rejects.toThrow(
    /kube-apiserver keeps exiting\n.*kube-apiserver.log ends:.*unknown flag: --no-such/s,
  );
  expect(await isLabRunning(dir)).toBe(false);

  await startLab({ dir, nodes: 0, lifetime: 'attached' });
  const pids = await processesOf(dir);
  await rm(dir, { recursive: true });
  await expect.poll(() => stillRunning(pids), patiently).toEqual([]);
});
