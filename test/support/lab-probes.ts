import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { onTestFinished } from 'vitest';
import { describeLab } from '../../lib/lab/hub-client.ts';
import { labFolder } from '../../lib/lab/lab-folder.ts';
import type { Lab } from '../../lib/lab/lab-handle.ts';
import { apply, kubectl } from './lab.ts';

export const patiently = { timeout: 120_000, interval: 100 };

export function readOr(file: string, otherwise = ''): string {
  try {
    return readFileSync(file, 'utf8');
  } catch {
    return otherwise;
  }
}

export const parentOf = (pid: number | string) => /^PPid:\s*(\d+)/m.exec(readOr(`/proc/${pid}/status`))?.[1];

/** Every process of a lab, as the machine around it numbers them. */
export async function processesOf(dir: string): Promise<number[]> {
  const parents = readdirSync('/proc').map((pid) => [pid, parentOf(pid)]);
  const family = [(await describeLab(labFolder(dir))).keeperPid];
  for (const member of family) {
    family.push(...parents.filter(([, parent]) => parent === String(member)).map(([pid]) => Number(pid)));
  }
  return family;
}

export const stillRunning = (pids: number[]) =>
  pids.filter((pid) => /^State:\s*[^\sZX]/m.test(readOr(`/proc/${pid}/status`)));

export const get = async (lab: Lab, ...what: string[]) => JSON.parse(await kubectl(lab, 'get', ...what, '-o', 'json'));

/** A pod that serves its own name on port 8080. */
export function webPod(lab: Lab, name: string, nodeName: string) {
  const script = 'hostname >/tmp/index.html; httpd -p 8080 -h /tmp; echo serving; trap exit TERM; sleep 9999 & wait';
  const readinessProbe = { tcpSocket: { port: 8080 }, periodSeconds: 1 };
  return pod(name, nodeName, { image: lab.image, command: ['sh', '-c', script], readinessProbe });
}

export function pod(name: string, nodeName: string, container: object, spec: object = {}) {
  const containers = [{ name: 'main', ...container }];
  return { apiVersion: 'v1', kind: 'Pod', metadata: { name }, spec: { nodeName, containers, ...spec } };
}

export async function runPods(lab: Lab, ...pods: { metadata: { name: string } }[]): Promise<void> {
  await apply(lab, ...pods);
  const names = pods.map(({ metadata }) => `pod/${metadata.name}`);
  await kubectl(lab, 'wait', '--for=condition=Ready', '--timeout=200s', ...names);
}

/** Runs `command`, which ends in lab-owner.ts, in a process group of its own, and waits for its lab. */
export async function startOwner([program, ...args]: string[], env = process.env) {
  const child = spawn(program as string, args, { detached: true, env });
  onTestFinished(() => void child.kill('SIGKILL'));
  let said = '';
  child.stderr.on('data', (text) => {
    said += text;
  });
  const closed = once(child, 'close');
  const died = closed.then(() => Promise.reject(new Error(`the lab's owner ended: ${said}`)));
  const [line] = await Promise.race([once(child.stdout, 'data'), died]);
  return { pid: child.pid as number, dir: String(line).trim(), closed, said: () => said };
}
