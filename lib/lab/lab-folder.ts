import { existsSync } from 'node:fs';
import { lstat, mkdir, mkdtemp, readdir, readFile, realpath, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf, UsageError } from '../base/errors.ts';
import { type Plan, planSchema } from './protocol.ts';
import { answers } from './sockets.ts';
import { isAlive, lastLines } from './subprocess.ts';

export interface LabFolder {
  dir: string;
  plan: string;
  kubeconfig: string;
  logs: string;
  /** Private to the user: whoever reaches the control socket can run commands as root. */
  sockets: string;
  controlSocket: string;
  ownerSocket: string;
  /** Empty from outside. The hub mounts memory here, so keys, etcd and the nodes' disks vanish with it. */
  state: string;
}

export function labFolder(dir: string): LabFolder {
  const sockets = join(dir, 'sockets');
  return {
    dir,
    plan: join(dir, 'seatrial-lab.json'),
    kubeconfig: join(dir, 'kubeconfig'),
    logs: join(dir, 'logs'),
    sockets,
    controlSocket: join(sockets, 'control'),
    ownerSocket: join(sockets, 'owner'),
    state: join(dir, 'state'),
  };
}

export async function readPlan(folder: LabFolder): Promise<Plan> {
  return planSchema.parse(JSON.parse(await readFile(folder.plan, 'utf8')));
}

export async function logTail(folder: LabFolder, name: string): Promise<string> {
  const file = join(folder.logs, `${name}.log`);
  const lines = lastLines(await readFile(file, 'utf8').catch(() => ''), 6);
  return lines === '' ? `${file} is empty` : `${file} ends:\n${lines.replace(/^/gm, '  ')}`;
}

/** Refuses a folder in which a lab runs, or which holds anything but an earlier lab. */
export async function checkFolderIsFree(dir: string): Promise<void> {
  const folder = labFolder(dir);
  if ((await answers(folder.controlSocket)) || (await answers(folder.ownerSocket))) {
    throw new UsageError(`a lab is already running in ${dir}: stop it, or give another folder`);
  }
  const entries = await readdir(dir).catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'ENOENT') return [];
    throw new UsageError(`cannot use ${dir} for a lab: ${error.message}`);
  });
  if (entries.length > 0 && !existsSync(folder.plan)) {
    throw new UsageError(`${dir} holds other files: give the lab an empty or new folder`);
  }
}

export async function prepareFolder(wanted: string | undefined, plan: Plan): Promise<LabFolder> {
  await removeDeadTemporaryFolders();
  const dir = wanted ?? (await mkdtemp(join(tmpdir(), `seatrial-lab-${process.pid}-`)));
  await checkFolderIsFree(dir);
  try {
    await mkdir(dir, { recursive: true });
    const folder = labFolder(await realpath(dir));
    await writeFile(folder.plan, JSON.stringify(plan, null, 2));
    await clearFolder(folder, { temporary: false });
    await rm(folder.logs, { recursive: true, force: true });
    // The user makes every folder, and so can delete what root writes in them.
    for (const part of [folder.logs, folder.sockets, folder.state]) await mkdir(part, { mode: 0o700 });
    return folder;
  } catch (error) {
    throw new UsageError(`cannot use ${dir} for a lab: ${messageOf(error)}`);
  }
}

/** A folder that the user named keeps its logs, and whatever else they put there. */
export async function clearFolder(folder: LabFolder, { temporary }: { temporary: boolean }): Promise<void> {
  for (const part of temporary ? [folder.dir] : [folder.kubeconfig, folder.sockets, folder.state]) {
    await rm(part, { recursive: true, force: true });
  }
}

async function removeDeadTemporaryFolders(): Promise<void> {
  for (const name of await readdir(tmpdir())) {
    const [, pid] = /^seatrial-lab-(\d+)-\w{6}$/.exec(name) ?? [];
    if (pid === undefined || isAlive(Number(pid))) continue;
    const folder = labFolder(join(tmpdir(), name));
    const mine = (await lstat(folder.dir).catch(() => undefined))?.uid === process.getuid?.();
    const plan = mine ? await readPlan(folder).catch(() => undefined) : undefined;
    if (plan?.temporary && !(await answers(folder.controlSocket))) await clearFolder(folder, plan);
  }
}
