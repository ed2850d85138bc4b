import * as z from 'zod';
import { UsageError } from '../base/errors.ts';
import { pathText } from '../config/plain-words.ts';
import type { Resource } from '../kubernetes/objects/kinds.ts';

/* A user's types are dropped unchecked. A missing minimum would pass anything, and a missing deadline never come. */

const shown = (value: unknown): string => {
  if (typeof value === 'string') return JSON.stringify(value);
  if (typeof value === 'function') return 'a function';
  if (Array.isArray(value)) return 'a list';
  return value !== null && typeof value === 'object' ? 'this object' : String(value);
};

const mustBe = (what: string) => ({
  error: ({ input }: { input?: unknown }) =>
    input === undefined ? `is missing: it must be ${what}` : `must be ${what}, not ${shown(input)}`,
});

const being = <T = unknown>(what: string, holds: (value: unknown) => boolean) => z.custom<T>(holds, mustBe(what));

const field = (value: unknown, key: string): unknown => (value as Record<string, unknown> | undefined)?.[key];
const isText = (value: unknown): boolean => typeof value === 'string' && value !== '';
const isAtLeast = (value: unknown, least: number): boolean => Number.isFinite(value) && (value as number) >= least;

/** Other keys may be there, so that one object can serve several functions. */
export const fields = (shape: z.ZodRawShape) => z.object(shape, mustBe(`{ ${Object.keys(shape).join(', ')} }`));
export const listOf = (item: z.ZodType) => z.array(item, mustBe('a list'));
export const whole = (least: number) =>
  being(`a whole number of at least ${least}`, (value) => Number.isInteger(value) && isAtLeast(value, least));

export const TEXT = being('text', (value) => typeof value === 'string');
export const NAME = being('text that is not empty', isText);
export const FUNCTION = being('a function', (value) => typeof value === 'function');
export const MILLISECONDS = being('a number of milliseconds', (value) => isAtLeast(value, 0));
export const INTERVAL = being('a number of milliseconds above 0', (value) => isAtLeast(value, 1));
export const RANGE = z.tuple([whole(0), whole(0)], mustBe('[min, max]'));
export const RUN = being('the run that the step was given', (value) => typeof field(value, 'until') === 'function');
export const MARK = being('a mark from markOf', (value) => isText(field(value, 'name')));
export const PROBE = being('a probe from probeOf', (value) => isText(field(value, 'probe')));
export const WATCH = being('a watch from watchOf', (value) => isText(field(value, 'id')));
export const MOMENT = being('a moment, such as run.recall(mark)', (value) => isAtLeast(field(value, 'at'), 0));
export const RESOURCE = being<Resource>("a resource, such as PODS or resource('Service', 'services')", (value) =>
  Array.isArray(field(value, 'versions')),
);
export const NAMED = fields({ name: NAME });
export const OBJECT = fields({ metadata: NAMED });
export const REPLICAS = fields({
  labels: z.record(z.string(), TEXT, mustBe("labels, such as { app: 'web' }")),
  count: whole(1),
});
export const REPLICAS_WITHIN = fields({ ...REPLICAS.shape, within: MILLISECONDS });
export const EVICTIONS = fields({ pods: MARK, deed: MARK });
export const AFTER_WITHIN = fields({ after: MARK, within: MILLISECONDS });

/** For a promise where a user's function must answer at once. Its rejection would end the process, with no clean-up. */
export function ignoreRejection(answer: unknown): void {
  if (answer instanceof Promise) answer.catch(() => undefined);
}

/** By name, in their order. */
export type Signature = Record<string, z.ZodType>;

/** The same function, which first throws a UsageError that names it and the argument that is wrong. */
export function checked<F extends (...given: never[]) => unknown>(name: string, signature: Signature, inner: F): F {
  const outer = (...given: never[]): unknown => {
    for (const [index, [argument, schema]] of Object.entries(signature).entries()) {
      const issue = schema.safeParse(given[index]).error?.issues[0];
      if (issue) throw new UsageError(`${name}: ${pathText([argument, ...issue.path])} ${issue.message}`);
    }
    return inner(...given);
  };
  return outer as F;
}
