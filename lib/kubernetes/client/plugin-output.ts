import { oneLine } from '../../base/one-line.ts';

const MOST_CHARACTERS = 2000;

/**
 * A credential plugin's error output can repeat its secret arguments, and the message of an error is stored. So the
 * output goes to standard error, as with kubectl. A plugin is tried again for every request, so repeats are dropped.
 */
export function pluginOutput(plugin: string): (output: string) => void {
  let last = '';
  return (output) => {
    const line = oneLine(output).trim().slice(-MOST_CHARACTERS);
    if (line && line !== last) process.stderr.write(`${oneLine(plugin)}: ${line}\n`);
    last = line;
  };
}
