import * as z from 'zod';
import { unknownChoice } from '../base/wording.ts';

export interface ConfigProblem {
  path: PropertyKey[];
  message: string;
}

export const under = (prefix: PropertyKey[], problems: ConfigProblem[]): ConfigProblem[] =>
  problems.map(({ path, message }) => ({ path: [...prefix, ...path], message }));

export const problemIf = (message: string | false | undefined, ...path: PropertyKey[]): ConfigProblem[] =>
  message ? [{ path, message }] : [];

const NOUNS: Record<string, string> = {
  array: 'a list',
  object: 'a mapping',
  record: 'a mapping',
  string: 'text',
  int: 'a whole number',
  boolean: 'true or false',
};

/** For a single value where something else belongs. */
const HINTS: Record<string, string> = {
  array: ', as in [a, b]',
  string: ': put it in quotes',
  number: ', with no quotes or unit',
};

/** Rewords zod's issues for a person, with the nearest valid choice. Pass it to `parse` as `error`. */
export const inPlainWords: z.core.$ZodErrorMap = (issue) => {
  if (issue.code === 'unrecognized_keys' && issue.inst instanceof z.ZodObject) {
    return unknownChoice('key', issue.keys[0] ?? '', Object.keys(issue.inst.shape));
  }
  if (issue.code === 'invalid_value') return unknownChoice('value', String(issue.input), issue.values.map(String));
  if (issue.code === 'invalid_key') return issue.issues[0]?.message.replace('unknown value', 'unknown key');
  if (issue.code === 'too_small' && issue.origin === 'number') return `must be at least ${issue.minimum}`;
  if (issue.code === 'too_small' && issue.minimum === 1) return 'must not be empty';
  if (issue.code === 'too_big')
    return `must be at most ${issue.maximum}${issue.origin === 'string' ? ' characters' : ''}`;
  if (issue.code === 'invalid_union') return 'must be a single value, not a list or a mapping';
  if (issue.code !== 'invalid_type') return undefined;
  if (issue.input === undefined) return 'is missing';
  const isBare = issue.input !== null && typeof issue.input !== 'object';
  return `must be ${NOUNS[issue.expected] ?? `a ${issue.expected}`}${(isBare && HINTS[issue.expected]) || ''}`;
};

export function shapeProblems(error: z.ZodError): ConfigProblem[] {
  // A misspelt key also makes the right one go missing; the misspelling is the cause.
  const issues = error.issues.toSorted(
    (a, b) => Number(b.code === 'unrecognized_keys') - Number(a.code === 'unrecognized_keys'),
  );
  return issues.map((issue) => ({
    path: issue.code === 'unrecognized_keys' ? [...issue.path, issue.keys[0] ?? ''] : issue.path,
    message: issue.message,
  }));
}

export function pathText(path: readonly PropertyKey[]): string {
  return path
    .map((part, index) => (typeof part === 'number' ? `[${part}]` : `${index ? '.' : ''}${String(part)}`))
    .join('');
}
