import * as z from 'zod';

/*
 * The part of the Amazon States Language that runs locally as it does on AWS. Every object is strict, so anything else
 * (JSONata, variables, Wait, task tokens, distributed maps, other services) is refused and not silently ignored.
 */

export const INVOKE = 'arn:aws:states:::lambda:invoke';
export const START_EXECUTION = 'arn:aws:states:::states:startExecution.sync:2';

const path = z.string().regex(/^\$\$?($|[.[])/, 'must be a JSONPath');
const template = z.record(z.string(), z.unknown());
const errorEquals = z.array(z.string()).min(1);

const about = {
  Comment: z.string().optional(),
  QueryLanguage: z.literal('JSONPath', 'only JSONPath is supported, not JSONata').optional(),
};
const filters = { ...about, InputPath: path.nullish(), OutputPath: path.nullish() };
const flow = { ...filters, Next: z.string().optional(), End: z.literal(true).optional() };
const retrier = z.strictObject({
  Comment: about.Comment,
  ErrorEquals: errorEquals,
  IntervalSeconds: z.int().positive().default(1),
  MaxAttempts: z.int().nonnegative().default(3),
  BackoffRate: z.number().min(1).default(2),
  MaxDelaySeconds: z.int().positive().optional(),
  JitterStrategy: z.enum(['FULL', 'NONE']).optional(),
});
const catcher = z.strictObject({
  Comment: about.Comment,
  ErrorEquals: errorEquals,
  Next: z.string(),
  ResultPath: path.nullish(),
});
const work = {
  ...flow,
  Parameters: template.optional(),
  ResultSelector: template.optional(),
  ResultPath: path.nullish(),
  Retry: z.array(retrier).default([]),
  Catch: z.array(catcher).default([]),
};

const graph = { ...about, StartAt: z.string(), States: z.record(z.string().min(1).max(80), z.unknown()) };
const branch = z.strictObject(graph);
const processor = branch.extend({ ProcessorConfig: z.strictObject({ Mode: z.literal('INLINE') }).optional() });
const machineSchema = branch.extend({ Version: z.string().optional(), TimeoutSeconds: z.int().positive().optional() });

const stateSchema = z.discriminatedUnion('Type', [
  z.strictObject({
    Type: z.literal('Task'),
    ...work,
    Resource: z.enum([INVOKE, START_EXECUTION], `a Task must be ${INVOKE} or ${START_EXECUTION}`),
    Parameters: template,
    TimeoutSeconds: z.int().positive().optional(),
  }),
  z.strictObject({ Type: z.literal('Parallel'), ...work, Branches: z.array(branch).min(1) }),
  z.strictObject({
    Type: z.literal('Map'),
    ...work,
    Parameters: z.never('use ItemSelector').optional(),
    ItemProcessor: processor,
    ItemsPath: path.default('$'),
    ItemSelector: template.optional(),
    MaxConcurrency: z.int().nonnegative().optional(),
    MaxConcurrencyPath: path.optional(),
  }),
  z.strictObject({
    Type: z.literal('Pass'),
    ...flow,
    Parameters: template.optional(),
    Result: z.unknown().optional(),
    ResultPath: path.nullish(),
  }),
  z.strictObject({
    Type: z.literal('Choice'),
    ...filters,
    Choices: z
      .array(z.looseObject({ Next: z.string(), Condition: z.never('JSONata is not supported').optional() }))
      .min(1),
    Default: z.string().optional(),
  }),
  z.strictObject({ Type: z.literal('Succeed'), ...filters }),
  z.strictObject({
    Type: z.literal('Fail'),
    ...about,
    Error: z.string().optional(),
    ErrorPath: z.string().optional(),
    Cause: z.string().optional(),
    CausePath: z.string().optional(),
  }),
]);

export type Graph = z.infer<typeof branch>;
export type State = z.infer<typeof stateSchema>;
export type StateOf<Type extends State['Type']> = Extract<State, { Type: Type }>;

export interface Machine {
  startAt: string;
  timeoutSeconds: number | undefined;
  /** Nested states too: AWS wants names to be unique in the whole machine. */
  states: Map<string, State>;
}

/** The names that a Task may call. */
export interface Callable {
  functions: string[];
  machines: string[];
}

function targetsOf(state: State): (string | undefined)[] {
  if (state.Type === 'Choice') return [...state.Choices.map((rule) => rule.Next), state.Default];
  if (state.Type === 'Succeed' || state.Type === 'Fail') return [];
  return [state.Next, ...('Catch' in state ? state.Catch.map((rule) => rule.Next) : [])];
}

function taskFault({ Resource, Parameters }: StateOf<'Task'>, callable: Callable): string | undefined {
  const [field, known, others] =
    Resource === INVOKE
      ? (['FunctionName', callable.functions, ['Payload']] as const)
      : (['StateMachineArn', callable.machines, ['Input', 'Name']] as const);
  const allowed: string[] = [field, ...others];
  const extra = Object.keys(Parameters).find((key) => !allowed.includes(key.replace(/\.\$$/, '')));
  if (extra) return `the parameter ${extra} is not supported`;
  if (`${field}.$` in Parameters || known.includes(String(Parameters[field]))) return undefined;
  return `${field} ${JSON.stringify(Parameters[field])} is not one of: ${known.join(', ')}`;
}

function faultOf(state: State, within: Graph, callable: Callable): string | undefined {
  const dangling = targetsOf(state).find((target) => target !== undefined && !Object.hasOwn(within.States, target));
  if (dangling !== undefined) return `it leads to ${JSON.stringify(dangling)}, which is not a state beside it`;
  if (state.Type === 'Choice' || state.Type === 'Succeed' || state.Type === 'Fail') return undefined;
  if ((state.Next === undefined) === (state.End === undefined)) return 'it needs either Next or End';
  return state.Type === 'Task' ? taskFault(state, callable) : undefined;
}

/** Throws unless every state, however deep, can run here. */
export function parseMachine(name: string, definition: unknown, callable: Callable): Machine {
  const states = new Map<string, State>();
  const refuse = (where: string, why: string): never => {
    throw new Error(`State machine ${name} cannot run locally: ${where}: ${why}`);
  };
  const parse = <T>(schema: z.ZodType<T>, value: unknown, where: string): T => {
    const parsed = schema.safeParse(value);
    return parsed.success ? parsed.data : refuse(where, z.prettifyError(parsed.error).replace(/\s+/g, ' '));
  };

  function collect(within: Graph): void {
    if (!Object.hasOwn(within.States, within.StartAt)) refuse('StartAt', `there is no state "${within.StartAt}"`);
    for (const [stateName, value] of Object.entries(within.States)) {
      const where = `state "${stateName}"`;
      const state = parse(stateSchema, value, where);
      const fault = states.has(stateName) ? 'the name is used twice' : faultOf(state, within, callable);
      if (fault) refuse(where, fault);
      states.set(stateName, state);
      if (state.Type === 'Parallel') state.Branches.forEach(collect);
      if (state.Type === 'Map') collect(state.ItemProcessor);
    }
  }

  const top = parse(machineSchema, JSON.parse(JSON.stringify(definition)), 'top level');
  collect(top);
  return { startAt: top.StartAt, timeoutSeconds: top.TimeoutSeconds, states };
}
