import { constants } from 'node:os';
import { commandsLeftRunning } from '../providers/command-hook.ts';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
/** npm and npx pass on to their child a Ctrl-C that the terminal has already sent it. */
const ECHO_MS = 500;

export interface Interrupt {
  signal: AbortSignal;
  release(): void;
}

/** The first Ctrl-C asks the run to stop and clean up. The second exits at once, with `parting`. */
export function catchInterrupts(say: (line: string) => void, parting: string): Interrupt {
  const controller = new AbortController();
  let firstAt = 0;
  const onSignal = (signal: (typeof SIGNALS)[number]): void => {
    if (!controller.signal.aborted) {
      firstAt = Date.now();
      say('Stopping and cleaning up. Press Ctrl-C again to exit at once.');
      controller.abort();
    } else if (signal !== 'SIGHUP' && Date.now() - firstAt > ECHO_MS) {
      for (const line of [...commandsLeftRunning(), parting]) say(line);
      process.exit(128 + constants.signals[signal]);
    }
  };
  for (const signal of SIGNALS) process.on(signal, onSignal);
  return {
    signal: controller.signal,
    release() {
      for (const signal of SIGNALS) process.off(signal, onSignal);
    },
  };
}
