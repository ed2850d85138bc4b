import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, openSync, readdirSync, readFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { systemClock } from '../../base/clock.ts';
import type { Argv } from '../subprocess.ts';

const RESTART_AFTER_MS = 500;
const SHORT_LIFE_MS = 8_000;
const SHORT_LIVES_TO_FAIL = 4;

/** Keeps programs running, as an init system would. A service's name is also its log's. */
export interface Services {
  /** Replaces the service of that name, if there is one. */
  start(name: string, argv: Argv): Promise<void>;
  stop(name: string): Promise<void>;
  failing(): string[];
}

interface Service {
  wanted: boolean;
  shortLives: number;
  process?: Process;
}

export interface Process {
  child: ChildProcess;
  exited: Promise<void>;
  isRunning(): boolean;
  kill(): Promise<void>;
}

export function createServices(logs: string): Services {
  const services = new Map<string, Service>();

  async function keepRunning(name: string, argv: Argv, service: Service): Promise<void> {
    while (service.wanted) {
      const born = systemClock.now();
      service.process = startProcess(argv, join(logs, `${name}.log`));
      await service.process.exited;
      service.shortLives = systemClock.now() - born < SHORT_LIFE_MS ? service.shortLives + 1 : 0;
      await systemClock.sleep(RESTART_AFTER_MS);
    }
  }

  async function stop(name: string): Promise<void> {
    const service = services.get(name);
    if (!service) return;
    service.wanted = false;
    await service.process?.kill();
    services.delete(name);
  }

  return {
    stop,
    async start(name, argv) {
      await stop(name);
      const service = { wanted: true, shortLives: 0 };
      services.set(name, service);
      void keepRunning(name, argv, service);
    },
    failing: () => [...services].filter(([, each]) => each.shortLives >= SHORT_LIVES_TO_FAIL).map(([name]) => name),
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
