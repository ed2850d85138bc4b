import * as z from 'zod';
import { readSecret } from '../../../aws/secrets.ts';

const url = z.url({ protocol: /^https?$/ });

export const URL_SECRET = {
  bare: 'url',
  schema: z.object({ url, headers: z.record(z.string(), z.string()).optional() }),
  expected: 'a URL, or JSON with "url" and optional "headers"',
};

export const ROUTING_KEY_SECRET = {
  bare: 'routingKey',
  schema: z.object({ routingKey: z.string().regex(/^\w{32}$/), url: url.optional() }),
  expected: 'a routing key of 32 characters, or JSON with "routingKey" and optional "url"',
};

/** A secret is either JSON, or the bare value of its main field. A parser's error would quote it, so none gets out. */
export async function secretOf<T>(
  id: string,
  { bare, schema, expected }: { bare: string; schema: z.ZodType<T>; expected: string },
): Promise<T> {
  // Read for each alert: alerts are rare, and a corrected secret must work at once.
  const text = (await readSecret(id)).trim();
  try {
    return schema.parse(text.startsWith('{') ? JSON.parse(text) : { [bare]: text });
  } catch {
    throw new Error(`the secret ${id} must hold ${expected}`);
  }
}
