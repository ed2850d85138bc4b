import type { Command } from 'commander';
import pc from 'picocolors';

export type Colours = ReturnType<typeof pc.createColors>;

export function coloursFor(stream: NodeJS.WriteStream): Colours {
  const { NO_COLOR, FORCE_COLOR, TERM } = process.env;
  return pc.createColors(!NO_COLOR && (Boolean(FORCE_COLOR) || (stream.isTTY === true && TERM !== 'dumb')));
}

export const printError = (command: Command, text: string): void => command.configureOutput().writeErr?.(`${text}\n`);

/** Text as it is, and anything else as JSON, on standard output. */
export function print(command: Command, output: string | object): void {
  command
    .configureOutput()
    .writeOut?.(`${typeof output === 'string' ? output : JSON.stringify(output, undefined, 2)}\n`);
}
