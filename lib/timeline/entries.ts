import * as z from 'zod';
import type { KubeObject, Resource } from '../kubernetes/objects/kinds.ts';

/** When something happened: no earlier than `notBefore`, no later than `at`. Both are our clock's. */
export interface Moment {
  notBefore: number;
  at: number;
}

const moment = { notBefore: z.number(), at: z.number() };

export const kubeObjectSchema = z.custom<KubeObject>(
  (value) => typeof (value as KubeObject | undefined)?.metadata?.uid === 'string',
);

export const entrySchema = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('change'),
    ...moment,
    watch: z.string(),
    server: z.string(),
    /** `listed` is a state found by a list; how the object came to it was not seen. */
    change: z.enum(['listed', 'added', 'modified', 'deleted']),
    object: kubeObjectSchema,
  }),
  /** A list agreed with the timeline: every change before `at` is above this entry, or inside a gap. */
  z.object({ type: z.literal('synced'), at: z.number(), watches: z.array(z.string()) }),
  /** Changes between the bounds were not seen. With no `watch`, an invocation died with its answers and readings. */
  z.object({
    type: z.literal('gap'),
    ...moment,
    watch: z.string().optional(),
    server: z.string().optional(),
    reason: z.string(),
  }),
  /** An API answer or a probe's result, asked for at `notBefore`. */
  z.object({
    type: z.literal('reading'),
    ...moment,
    probe: z.string(),
    subject: z.string(),
    value: z.unknown(),
    instance: z.string().optional(),
  }),
  /** A choice made, or an action done, once. */
  z.object({ type: z.literal('mark'), ...moment, name: z.string(), value: z.unknown().optional() }),
  z.object({
    type: z.literal('step'),
    at: z.number(),
    step: z.string(),
    role: z.string(),
    state: z.enum(['started', 'finished']),
  }),
]);

export type Entry = z.infer<typeof entrySchema>;
export type Gap = Extract<Entry, { type: 'gap' }>;
export type Change<T extends KubeObject = KubeObject> = Extract<Entry, { type: 'change' }> & { object: T };

export interface Reading<T> extends Moment {
  subject: string;
  value: T;
}

export interface Marked<T> extends Moment {
  value: T;
}

// Steps write and invariants read through the same typed keys. Their `type` fields are never set.

export interface Watch<T extends KubeObject = KubeObject> {
  id: string;
  resource: Resource<T>;
  server: string;
  /** From now on, a Lease's mere renewal is recorded only if it has one of these names. */
  renewalsOf?: string[] | undefined;
  /** Every change gets bounds that are proved, about a second wide. That costs a request a second for the resource. */
  isTimed?: boolean | undefined;
}

export interface Mark<T = unknown> {
  name: string;
  readonly type?: T;
}

export interface Probe<T> {
  probe: string;
  readonly type?: T;
}

/** The API server of the cluster under trial. A scenario may reach others, under names of its own. */
export const HOST = 'host';

export function watchOf<T extends KubeObject>(id: string, resource: Resource<T>, server = HOST): Watch<T> {
  return { id, resource, server };
}

export function markOf<T = void>(name: string): Mark<T> {
  return { name };
}

export function probeOf<T>(probe: string): Probe<T> {
  return { probe };
}
