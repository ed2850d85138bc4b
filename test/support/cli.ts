import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

const CLI = fileURLToPath(new URL('../../dist/cli.js', import.meta.url));

export function scratchFolder(whenDone = onTestFinished) {
  const dir = mkdtempSync(join(tmpdir(), 'seatrial-cli-'));
  whenDone(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

interface CliOptions {
  cwd: string;
  env?: Record<string, string>;
  /** Another program to run in its place. */
  command?: string[];
}

/** Starts the built command line in its own process group, as a shell does. It never sees the user's own kubeconfig. */
export function startCli(args: string[], { cwd, env = {}, command = [process.execPath, CLI] }: CliOptions) {
  const { FORCE_COLOR: _, ...inherited } = process.env;
  const child = spawn(command[0], [...command.slice(1), ...args], {
    cwd,
    detached: true,
    env: { ...inherited, KUBECONFIG: join(cwd, 'absent'), ...env },
  });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].on('data', (text) => {
      output[name] += text;
    });
  }
  const ended = once(child, 'close').then(([status, signal]) => ({ status, signal, ...output }));
  return {
    pid: child.pid as number,
    ended,
    /** Resolves once standard error has shown the text. */
    async said(text: string) {
      const tooSoon = ended.then(() =>
        Promise.reject(new Error(`it ended without saying "${text}":\n${output.stderr}`)),
      );
      tooSoon.catch(() => undefined);
      while (!output.stderr.includes(text)) await Promise.race([once(child.stderr, 'data'), tooSoon]);
    },
    ctrlC: () => process.kill(-(child.pid as number), 'SIGINT'),
  };
}

export function cli(args: string[], options: CliOptions) {
  return startCli(args, options).ended;
}
