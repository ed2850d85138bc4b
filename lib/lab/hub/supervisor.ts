import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, openSync, readdirSync, readFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { systemClock } from '../../base/clock.ts';
import type { Argv } from '../subprocess.ts';

const RESTART_AFTER_MS = 500;
const CRASH_WITHIN_MS = 8_000;
const CRASHES_TO_FAIL = 4;

/** Keeps programs running, as an init system would. Each logs to a file of its name. */
export interface Supervisor {
  /** Replaces the program of that name, if there is one. */
  start(name: string, argv: Argv): Promise<void>;
  stop(name: string): Promise<void>;
  failing(): string[];
}

interface Supervised {
  wanted: boolean;
  crashes: number;
  process?: Process;
}

export interface Process {
  child: ChildProcess;
  exited: Promise<void>;
  isRunning(): boolean;
  kill(): Promise<void>;
}

export function createSupervisor(logs: string): Supervisor {
  const programs = new Map<string, Supervised>();

  async function keepRunning(name: string, argv: Argv, supervised: Supervised): Promise<void> {
    while (supervised.wanted) {
      const startedAt = systemClock.now();
      supervised.process = startProcess(argv, join(logs, `${name}.log`));
      await supervised.process.exited;
      supervised.crashes = systemClock.now() - startedAt < CRASH_WITHIN_MS ? supervised.crashes + 1 : 0;
      await systemClock.sleep(RESTART_AFTER_MS);
    }
  }

  async function stop(name: string): Promise<void> {
    const supervised = programs.get(name);
    if (!supervised) return;
    supervised.wanted = false;
    await supervised.process?.kill();
    programs.delete(name);
  }

  return {
    stop,
    async start(name, argv) {
      await stop(name);
      const supervised = { wanted: true, crashes: 0 };
      programs.set(name, supervised);
      void keepRunning(name, argv, supervised);
    },
    failing: () => [...programs].filter(([, each]) => each.crashes >= CRASHES_TO_FAIL).map(([name]) => name),
  };
}

export function startProcess([program, ...args]: Argv, logFile: string): Process {
  const log = openSync(logFile, 'a');
  const child = spawn(program, args, { stdio: ['ignore', log, log] });
  let running = true;
  const exited = new Promise<void>((resolve) => {
    child.on('error', (error) => writeSync(log, `${error.message}\n`));
    child.on('close', () => {
      running = false;
      closeSync(log);
      resolve();
    });
  });

  // These two wait for the real program. Killed first, they would leave it a zombie that blocks its namespace's end.
  const isWrapper = program === 'nsenter' || program === 'unshare';
  async function kill(): Promise<void> {
    while (running) {
      if (isWrapper) killIfThere(childOf(child));
      else child.kill('SIGKILL');
      await Promise.race([exited, systemClock.sleep(50)]);
    }
  }
  return { child, exited, isRunning: () => running, kill };
}

export function childOf(parent: ChildProcess): number | undefined {
  const pid = readdirSync('/proc').find((name) => /^\d+$/.test(name) && parentOf(name) === parent.pid);
  return pid === undefined ? undefined : Number(pid);
}

function parentOf(pid: string): number {
  try {
    return Number(/^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]);
  } catch {
    return Number.NaN;
  }
}

function killIfThere(pid: number | undefined): void {
  try {
    if (pid !== undefined) process.kill(pid, 'SIGKILL');
  } catch {
    // It ended by itself meanwhile.
  }
}
