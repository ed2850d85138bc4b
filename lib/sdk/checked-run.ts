import { UsageError } from '../base/errors.ts';
import {
  checked,
  FUNCTION,
  fields,
  INTERVAL,
  ignoreRejection,
  listOf,
  MARK,
  MILLISECONDS,
  MOMENT,
  NAME,
  NAMED,
  OBJECT,
  PROBE,
  RESOURCE,
  type Signature,
  TEXT,
  WATCH,
} from './arguments.ts';
import type { Run } from './types.ts';

type Method = { [K in keyof Run]: Run[K] extends (...given: never[]) => unknown ? K : never }[keyof Run];

const WAIT = { within: MILLISECONDS, since: MOMENT.optional() };
const SCOPE = fields({ namespace: TEXT.optional(), labelSelector: TEXT.optional(), fieldSelector: TEXT.optional() });

const SIGNATURES: Record<Method, Signature> = {
  until: { condition: FUNCTION, wait: fields(WAIT) },
  poll: { check: FUNCTION, wait: fields({ ...WAIT, every: INTERVAL }) },
  hold: { wait: fields(WAIT) },
  remember: { mark: MARK, choose: FUNCTION },
  perform: { mark: MARK, action: FUNCTION },
  marked: { mark: MARK },
  recall: { mark: MARK },
  once: { intent: NAME },
  read: { probe: PROBE, subject: TEXT, ask: FUNCTION },
  watch: { watch: WATCH, scope: SCOPE.optional() },
  objects: { watch: WATCH },
  sync: {},
  get: { resource: RESOURCE, object: NAMED },
  list: { resource: RESOURCE, scope: SCOPE.optional() },
  create: { resource: RESOURCE, manifest: OBJECT },
  patch: { resource: RESOURCE, object: NAMED, patch: fields({}) },
  delete: { resource: RESOURCE, target: fields({ name: NAME, uid: NAME }) },
  exec: { pod: NAMED, argv: listOf(TEXT) },
  say: { message: TEXT },
  note: { message: TEXT },
};

/** A promise would count as true, and end the wait at once. */
const answeringAtOnce = (condition: () => boolean) => (): boolean => {
  const answer: unknown = condition();
  if (!(answer instanceof Promise)) return Boolean(answer);
  ignoreRejection(answer);
  throw new UsageError('run.until: condition must not return a promise. To wait for what must be asked, use run.poll');
};

export function withCheckedArguments(run: Run): Run {
  const inner: Run = { ...run, until: (condition, wait) => run.until(answeringAtOnce(condition), wait) };
  const methods = Object.entries(SIGNATURES).map(([name, signature]) => [
    name,
    checked(`run.${name}`, signature, inner[name as Method]),
  ]);
  return { ...inner, ...Object.fromEntries(methods) };
}
