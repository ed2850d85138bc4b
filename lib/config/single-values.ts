import type { Command } from 'commander';

/**
 * Commander would silently keep the last value, so `--nodes a --nodes b` would reach nodes that `a` rules out.
 * `repeatable` is the parser of the options whose values add up.
 */
export function refuseRepeatedOptions(command: Command, repeatable?: (value: string) => string[]): Command {
  for (const option of command.options) {
    const addsUp = option.variadic || (repeatable && option.parseArg === repeatable);
    if (addsUp || !(option.required || option.optional)) continue;
    const fix = /<selector>/i.test(option.flags)
      ? "Combine them in one selector, as in 'a=b,c=d' (both) or 'a in (b,c)' (either)"
      : 'Give it once';
    let count = 0;
    command.on(`option:${option.name()}`, () => {
      if (++count > 1) command.error(`${option.long} was given more than once, but takes one value. ${fix}`);
    });
  }
  return command;
}
