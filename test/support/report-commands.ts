import type { Command } from 'commander';

/** Runs a command in this process, and returns what it printed and its exit status. */
export async function printedBy(command: Command, ...args: string[]) {
  const printed = { out: '', err: '' };
  command.exitOverride().configureOutput({
    writeOut: (text) => (printed.out += text),
    writeErr: (text) => (printed.err += text),
  });
  try {
    await command.parseAsync(args, { from: 'user' });
    return { ...printed, status: process.exitCode ?? 0 };
  } finally {
    process.exitCode = undefined;
  }
}

/** The data that a page hands to its script, in the page's order. */
export const dataIn = (page: string) =>
  [...page.matchAll(/<script type="application\/json">(.*?)<\/script>/gs)].map(([, json]) => JSON.parse(json));
