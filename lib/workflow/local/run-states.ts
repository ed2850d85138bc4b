import pLimit from 'p-limit';
import { scoped } from './cancel.ts';
import { INVOKE, type Machine, type State, type StateOf } from './definition.ts';
import { evaluate, filter, place, render } from './expressions.ts';
import { holds, type Scope } from './interpreter.ts';
import { matches, overTheWire, runtimeError, StatesError } from './states-error.ts';

export type StateProgress = { state: string; type: State['Type'] } & (
  | { phase: 'entered'; input: unknown }
  | { phase: 'exited'; output: unknown }
  | { phase: 'retrying' | 'caught' | 'failed'; error: string; cause: string }
);

/** What the states of one execution need from it. */
export interface Execution {
  machine: Machine;
  /** `$$.Execution` and `$$.StateMachine`. */
  context: object;
  now(): number;
  /** Rejects when `signal` aborts or the execution's time is up. */
  sleep(ms: number, signal: AbortSignal): Promise<void>;
  /** Counts events as AWS's execution history would, and throws at its limit. */
  count(events: number): void;
  report(progress: StateProgress): void;
  call(
    resource: StateOf<'Task'>['Resource'],
    parameters: Record<string, unknown>,
    signal: AbortSignal,
  ): Promise<unknown>;
}

interface Visit {
  execution: Execution;
  name: string;
  signal: AbortSignal;
}

interface Exit {
  output: unknown;
  next: string | undefined;
}

const MAX_INLINE_CONCURRENCY = 40;

async function wholeNumber(path: string | undefined, scope: Scope): Promise<number | undefined> {
  if (path === undefined) return undefined;
  const value = await evaluate(path, scope);
  if (typeof value === 'number' && Number.isInteger(value) && value >= 0) return value;
  throw runtimeError(`${path} is ${JSON.stringify(value)}, not a whole number`);
}

async function text(expression: string | undefined, scope: Scope): Promise<string | undefined> {
  if (expression === undefined) return undefined;
  const value = await evaluate(expression, scope);
  if (typeof value === 'string') return value;
  throw runtimeError(`${expression} is ${JSON.stringify(value)}, not a string`);
}

async function task(state: StateOf<'Task'>, scope: Scope, { execution, name, signal }: Visit): Promise<unknown> {
  const parameters = overTheWire(await render(state.Parameters, scope), `The parameters of "${name}"`);
  const seconds = state.TimeoutSeconds;
  const error = new StatesError('States.Timeout', `"${name}" took longer than ${seconds} s`);
  execution.count(state.Resource === INVOKE ? 3 : 4);
  return scoped(signal, seconds === undefined ? undefined : { ms: seconds * 1000, error }, (own) =>
    execution.call(state.Resource, parameters as Record<string, unknown>, own),
  );
}

async function parallel(state: StateOf<'Parallel'>, scope: Scope, { execution, signal }: Visit): Promise<unknown> {
  const input = state.Parameters ? await render(state.Parameters, scope) : scope.data;
  execution.count(2);
  return scoped(signal, undefined, (own) =>
    Promise.all(state.Branches.map((branch) => runStates(execution, branch.StartAt, input, own))),
  );
}

async function map(state: StateOf<'Map'>, scope: Scope, { execution, signal }: Visit): Promise<unknown> {
  const items = await evaluate(state.ItemsPath, scope);
  if (!Array.isArray(items)) throw runtimeError(`${state.ItemsPath} is not an array`);
  const asked = state.MaxConcurrency ?? (await wholeNumber(state.MaxConcurrencyPath, scope));
  const limit = pLimit(Math.min(asked || MAX_INLINE_CONCURRENCY, MAX_INLINE_CONCURRENCY));
  execution.count(2);
  return scoped(signal, undefined, (own) =>
    limit.map(items, async (Value, Index) => {
      try {
        const context = { ...scope.context, Map: { Item: { Index, Value } } };
        const input = state.ItemSelector ? await render(state.ItemSelector, { ...scope, context }) : Value;
        own.throwIfAborted();
        execution.count(2);
        return await runStates(execution, state.ItemProcessor.StartAt, input, own);
      } catch (error) {
        limit.clearQueue();
        throw error;
      }
    }),
  );
}

async function choose(state: StateOf<'Choice'>, scope: Scope): Promise<string> {
  for (const rule of state.Choices) if (await holds(rule, scope)) return rule.Next;
  if (state.Default === undefined) throw new StatesError('States.NoChoiceMatched', 'No rule matched');
  return state.Default;
}

async function attempt(state: State, input: unknown, context: object, visit: Visit): Promise<Exit> {
  if (state.Type === 'Fail') {
    const scope = { data: input, context };
    const error = state.Error ?? (await text(state.ErrorPath, scope));
    throw new StatesError(error ?? '', state.Cause ?? (await text(state.CausePath, scope)) ?? '');
  }
  const scope = { data: await filter(state.InputPath, { data: input, context }), context };
  const exit = async (data: unknown, next: string | undefined): Promise<Exit> => ({
    output: overTheWire(await filter(state.OutputPath, { data, context }), `The output of "${visit.name}"`),
    next,
  });
  if (state.Type === 'Succeed') return exit(scope.data, undefined);
  if (state.Type === 'Choice') return exit(scope.data, await choose(state, scope));
  if (state.Type === 'Pass') {
    const passed = state.Parameters ? await render(state.Parameters, scope) : scope.data;
    return exit(place(state.ResultPath, input, state.Result === undefined ? passed : state.Result), state.Next);
  }
  let raw: unknown;
  if (state.Type === 'Task') raw = await task(state, scope, visit);
  else raw = await (state.Type === 'Map' ? map(state, scope, visit) : parallel(state, scope, visit));
  const data = overTheWire(raw, `The result of "${visit.name}"`);
  const result = state.ResultSelector ? await render(state.ResultSelector, { data, context }) : data;
  return exit(place(state.ResultPath, input, result), state.Next);
}

function backoffMs(retrier: StateOf<'Task'>['Retry'][number], retries: number): number {
  const seconds = Math.min(
    retrier.IntervalSeconds * retrier.BackoffRate ** retries,
    retrier.MaxDelaySeconds ?? Infinity,
  );
  return seconds * 1000 * (retrier.JitterStrategy === 'FULL' ? Math.random() : 1);
}

async function withRetryAndCatch(state: State, input: unknown, visit: Visit): Promise<Exit> {
  const { execution, name, signal } = visit;
  const { Retry, Catch } = 'Retry' in state ? state : { Retry: [], Catch: [] };
  const EnteredTime = new Date(execution.now()).toISOString();
  const retriesBy = new Map<object | undefined, number>();
  for (let RetryCount = 0; ; RetryCount++) {
    try {
      return await attempt(
        state,
        input,
        { ...execution.context, State: { Name: name, EnteredTime, RetryCount } },
        visit,
      );
    } catch (error) {
      signal.throwIfAborted();
      if (!(error instanceof StatesError)) throw error;
      const failure = { state: name, type: state.Type, error: error.name, cause: error.message };
      const retrier = Retry.find((rule) => matches(rule.ErrorEquals, error));
      const retries = retriesBy.get(retrier) ?? 0;
      if (retrier && retries < retrier.MaxAttempts) {
        retriesBy.set(retrier, retries + 1);
        execution.report({ ...failure, phase: 'retrying' });
        await execution.sleep(backoffMs(retrier, retries), signal);
        continue;
      }
      const catcher = Catch.find((rule) => matches(rule.ErrorEquals, error));
      execution.report({ ...failure, phase: catcher ? 'caught' : 'failed' });
      if (!catcher) throw error;
      const output = place(catcher.ResultPath, input, { Error: error.name, Cause: error.message });
      return { output: overTheWire(output, `The error output of "${name}"`), next: catcher.Next };
    }
  }
}

/** Runs from `startAt` to the end of its machine, branch or item, and returns the output. */
export async function runStates(
  execution: Execution,
  startAt: string,
  input: unknown,
  signal: AbortSignal,
): Promise<unknown> {
  let exit: Exit = { output: input, next: startAt };
  while (exit.next !== undefined) {
    const name = exit.next;
    const state = execution.machine.states.get(name);
    if (!state) throw runtimeError(`There is no state "${name}"`);
    signal.throwIfAborted();
    execution.count(1);
    execution.report({ state: name, type: state.Type, phase: 'entered', input: exit.output });
    exit = await withRetryAndCatch(state, exit.output, { execution, name, signal });
    signal.throwIfAborted();
    execution.count(1);
    execution.report({ state: name, type: state.Type, phase: 'exited', output: exit.output });
  }
  return exit.output;
}
