import { StateMachine } from 'aws-local-stepfunctions';
import { messageOf } from '../../base/errors.ts';
import { runtimeError } from './states-error.ts';

/*
 * The only door to aws-local-stepfunctions. It is handed Pass and Choice states and never a Task, which is the one
 * state that it would send to real AWS (and the one that needs Promise.withResolvers, which Node 20 lacks).
 */

/** What paths read: `$` is `data` and `$$` is `context`. */
export interface Scope {
  data: unknown;
  context: object;
}

type Definition = ConstructorParameters<typeof StateMachine>[0];
type Input = Parameters<StateMachine['run']>[0];
type Rule = Record<string, unknown>;
type Inert = { Type: 'Pass' | 'Choice' } & Rule;

async function interpret(states: { start: Inert } & Record<string, Inert>, input: object): Promise<unknown> {
  const definition = { StartAt: 'start', States: states } as unknown as Definition;
  try {
    return await new StateMachine(definition, { validationOptions: { noValidate: true } }).run(input as Input).result;
  } catch (error) {
    const why = messageOf(error instanceof Error && error.cause ? error.cause : error);
    throw runtimeError(why.replaceAll("'$.data", "'$").replaceAll("'$.context", () => "'$$"));
  }
}

/** The library finds nothing in a root that is null, false, 0 or empty, and sets its own `$$.Execution`. So both go one down. */
const rooted = (path: string): string =>
  path.startsWith('$$') ? `$.context${path.slice(2)}` : `$.data${path.slice(1)}`;

async function evaluateField(expression: string, input: object): Promise<unknown> {
  const output = await interpret({ start: { Type: 'Pass', Parameters: { 'value.$': expression }, End: true } }, input);
  return (output as { value: unknown }).value;
}

export async function select(path: string, scope: Scope): Promise<unknown> {
  if (path.endsWith('.length')) {
    const owner = await select(path.slice(0, -'.length'.length), scope);
    if (Array.isArray(owner) || typeof owner === 'string') throw runtimeError(`'${path}' does not point to a value`);
  }
  // A wildcard, filter or slice that matches nothing gives an empty list on AWS.
  const isSearch = /\*|\.\.|\[\?|\[-?\d*:/.test(path.replace(/'[^']*'/g, ''));
  return evaluateField(rooted(path), scope).catch((error) =>
    isSearch && messageOf(error).includes('does not point to a value') ? [] : Promise.reject(error),
  );
}

export function callIntrinsic(name: string, args: unknown[]): Promise<unknown> {
  return evaluateField(`${name}(${args.map((_, index) => `$.args[${index}]`).join(', ')})`, { args });
}

const TYPE_TESTS = { String: 'IsString', Numeric: 'IsNumeric', Boolean: 'IsBoolean', Timestamp: 'IsTimestamp' };

/** The library never matches `IsPresent: false` and its kin, compares across types, and takes `?` for a wildcard. */
function corrected({ Next: _next, Comment: _comment, Variable, ...rule }: Rule): Rule {
  const [operator = '', operand] = Object.entries(rule)[0] ?? [];
  if (operator === 'And' || operator === 'Or') return { [operator]: (operand as Rule[]).map(corrected) };
  if (operator === 'Not') return { Not: corrected(operand as Rule) };
  const test = (name: string, value: unknown): Rule => ({ Variable: rooted(String(Variable)), [name]: value });
  if (operator.startsWith('Is')) return operand ? test(operator, true) : { Not: test(operator, true) };
  const typeTest = Object.entries(TYPE_TESTS).find(([type]) => operator.startsWith(type))?.[1];
  if (!typeTest) throw runtimeError(`"${operator}" is not a comparison`);
  let value = operand;
  if (operator.endsWith('Path')) value = rooted(String(operand));
  if (operator === 'StringMatches') value = String(operand).replaceAll('?', '\\?');
  return { And: [test(typeTest, true), test(operator, value)] };
}

export async function holds(rule: Rule, scope: Scope): Promise<boolean> {
  const answer = await interpret(
    {
      start: { Type: 'Choice', Choices: [{ ...corrected(rule), Next: 'yes' }], Default: 'no' },
      yes: { Type: 'Pass', Result: 'yes', End: true },
      no: { Type: 'Pass', Result: 'no', End: true },
    },
    scope,
  );
  return answer === 'yes';
}
