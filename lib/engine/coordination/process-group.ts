import { readdir, readFile, readlink } from 'node:fs/promises';
import { homedir, hostname } from 'node:os';
import * as z from 'zod';
import { digest } from '../../base/digest.ts';

/** A command's processes, described so that another process can find out later whether they are still there. */
export const processGroupSchema = z.object({
  /** The group's ID, which is that of its first process. */
  pid: z.int().min(2),
  host: z.string(),
  /** Equal only where process IDs mean the same. A host name is not enough: containers share them. */
  machine: z.string(),
  /** When the first process started, in clock ticks since the boot, since IDs are reused. Only on Linux. */
  startTicks: z.string().optional(),
});
export type ProcessGroup = z.infer<typeof processGroupSchema>;

const orNothing = (): undefined => undefined;

async function thisMachine(): Promise<string> {
  const [boot, pidNamespace] = await Promise.all([
    readFile('/proc/sys/kernel/random/boot_id', 'utf8').catch(orNothing),
    readlink('/proc/self/ns/pid').catch(orNothing),
  ]);
  return digest([hostname(), boot ?? homedir(), pidNamespace], 16);
}

interface ProcessStat {
  group: number;
  startTicks: string | undefined;
  /** It has ended, and its parent has not noticed. In a container without an init process, that lasts. */
  isZombie: boolean;
}

async function readProcess(pid: number | string): Promise<ProcessStat | undefined> {
  const stat = await readFile(`/proc/${pid}/stat`, 'utf8').catch(orNothing);
  // The program's name, in parentheses, can hold any character.
  const fields = stat?.slice(stat.lastIndexOf(')') + 2).split(' ');
  return fields && { isZombie: fields[0] === 'Z', group: Number(fields[2]), startTicks: fields[19] };
}

export async function processGroupOf(pid: number): Promise<ProcessGroup> {
  return { pid, host: hostname(), machine: await thisMachine(), startTicks: (await readProcess(pid))?.startTicks };
}

/** Signal 0 sends nothing. */
function hasMembers(group: number): boolean {
  try {
    process.kill(-group, 0);
    return true;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'ESRCH';
  }
}

async function hasOnlyZombies(group: number): Promise<boolean> {
  let hasZombie = false;
  for (const name of (await readdir('/proc').catch(orNothing)) ?? []) {
    const found = /^\d+$/.test(name) ? await readProcess(name) : undefined;
    if (found?.group !== group) continue;
    if (!found.isZombie) return false;
    hasZombie = true;
  }
  return hasZombie;
}

/** `unknown` from another machine, and when the command is gone but its children, which may be daemons, are not. */
export async function stateOfGroup({
  pid,
  machine,
  startTicks,
}: ProcessGroup): Promise<'running' | 'ended' | 'unknown'> {
  if (machine !== (await thisMachine())) return 'unknown';
  if (!hasMembers(pid)) return 'ended';
  const first = await readProcess(pid);
  // An ID is not reused for as long as its group has a member.
  if (first && first.startTicks !== startTicks) return 'ended';
  if (first && !first.isZombie) return 'running';
  return (await hasOnlyZombies(pid)) ? 'ended' : 'unknown';
}
