import { callIntrinsic, type Scope, select } from './interpreter.ts';
import { runtimeError, StatesError } from './states-error.ts';

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

const unescaped = (literal: string): string => literal.replace(/\\(.)/gs, '$1');
const isQuoted = (text: string | undefined): text is string => text?.startsWith("'") ?? false;

function splitArguments(list: string): string[] {
  const found = [''];
  let depth = 0;
  for (const [token] of list.matchAll(/'(?:\\.|[^'\\])*'|./gs)) {
    if (token === '(' || token === '[') depth++;
    if (token === ')' || token === ']') depth--;
    if (token === ',' && depth === 0) found.push('');
    else found[found.length - 1] += token;
  }
  return list.trim() === '' ? [] : found.map((text) => text.trim());
}

function format(template: string, values: unknown[]): string {
  const left = [...values];
  const mismatch = runtimeError('States.Format needs as many values as its template has {}');
  const text = template.replace(/\\(.)|\{\}/gs, (_, escaped?: string) => {
    if (escaped !== undefined) return escaped;
    if (left.length === 0) throw mismatch;
    const value = left.shift();
    return typeof value === 'string' ? value : JSON.stringify(value);
  });
  if (left.length > 0) throw mismatch;
  return text;
}

/** The library drops every backslash from a function's text result, so functions that can return one are done here. */
async function call(name: string, texts: string[], args: unknown[]): Promise<unknown> {
  const [first, second] = args;
  if (name === 'States.JsonToString' && args.length === 1) return JSON.stringify(first);
  if (name === 'States.Format' && typeof first === 'string') {
    return format(isQuoted(texts[0]) ? texts[0].slice(1, -1) : first, args.slice(1));
  }
  if (name === 'States.ArrayGetItem' && Array.isArray(first) && typeof second === 'number') {
    if (!(second in first)) throw runtimeError(`States.ArrayGetItem: there is no item ${second}`);
    return first[second];
  }
  if (typeof first === 'string') {
    if (name === 'States.Base64Encode') return Buffer.from(first).toString('base64');
    if (name === 'States.Base64Decode') return Buffer.from(first, 'base64').toString();
    // On AWS every character of the splitter splits, and empty parts are dropped.
    if (name === 'States.StringSplit' && typeof second === 'string') {
      return [...second].reduce((parts, char) => parts.flatMap((part) => part.split(char)), [first]).filter(Boolean);
    }
  }
  return callIntrinsic(name, args);
}

/** A path or an intrinsic function. */
export async function evaluate(expression: string, scope: Scope): Promise<unknown> {
  if (/^\$\$?($|[.[])/.test(expression)) return select(expression, scope);
  const [, name, list] = /^(States\.\w+)\((.*)\)$/s.exec(expression.trim()) ?? [];
  if (name === undefined || list === undefined) throw runtimeError(`${expression} is neither a path nor a function`);
  const texts = splitArguments(list);
  const args = texts.map((text) => {
    if (/^(null|true|false|-?\d+(\.\d+)?)$/.test(text)) return JSON.parse(text);
    return isQuoted(text) ? unescaped(text.slice(1, -1)) : evaluate(text, scope);
  });
  return call(name, texts, await Promise.all(args));
}

/** Parameters, ItemSelector or ResultSelector. Field by field, since the library's States.JsonMerge changes its input. */
export async function render(template: unknown, scope: Scope): Promise<unknown> {
  if (Array.isArray(template)) return Promise.all(template.map((item) => render(item, scope)));
  if (!isObject(template)) return template;
  const fields = Object.entries(template).map(async ([key, value]) =>
    key.endsWith('.$') ? [key.slice(0, -2), await evaluate(String(value), scope)] : [key, await render(value, scope)],
  );
  return Object.fromEntries(await Promise.all(fields));
}

/** InputPath or OutputPath. */
export async function filter(path: string | null | undefined, scope: Scope): Promise<unknown> {
  if (path === undefined) return scope.data;
  return path === null ? {} : select(path, scope);
}

/** ResultPath. The library takes `$` for a field's name, and overwrites what stands in the way. */
export function place(path: string | null | undefined, input: unknown, result: unknown): unknown {
  if (path === null) return input;
  const steps = [...(path ?? '$').matchAll(/\.([^.[]+)|\['([^']*)'\]|\[(\d+)\]/g)].map(
    ([, name, quoted, index]) => name ?? quoted ?? Number(index),
  );
  const put = (into: unknown, [step, ...rest]: (string | number)[]): unknown => {
    if (step === undefined) return result;
    if (typeof step === 'number' && Array.isArray(into) && step in into) return into.with(step, put(into[step], rest));
    if (typeof step === 'string' && isObject(into)) {
      return { ...into, [step]: put(Object.hasOwn(into, step) ? into[step] : {}, rest) };
    }
    throw new StatesError('States.ResultPathMatchFailure', `ResultPath ${path} does not fit the state's input`);
  };
  return put(input, steps);
}
