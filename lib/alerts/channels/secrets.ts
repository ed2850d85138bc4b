import * as z from 'zod';
import { messageOf } from '../../base/errors.ts';

export type ReadSecret = (id: string) => Promise<string>;

/** Every attempt ends well within the outbox's claim. */
export const AWS_TIMEOUTS = { requestHandler: { connectionTimeout: 5_000, socketTimeout: 10_000 }, maxAttempts: 2 };

/** Undefined for a bare name, which lives in the caller's own region. */
export const regionOf = (id: string): string | undefined => (id.startsWith('arn:') ? id.split(':')[3] : undefined);

/** Read for each alert and never cached: alerts are rare, and a mended secret must work at once. */
export const readFromSecretsManager: ReadSecret = async (id) => {
  const { GetSecretValueCommand, SecretsManagerClient } = await import('@aws-sdk/client-secrets-manager');
  const client = new SecretsManagerClient({ ...AWS_TIMEOUTS, region: regionOf(id) });
  try {
    const { SecretString, SecretBinary = [] } = await client.send(new GetSecretValueCommand({ SecretId: id }));
    return SecretString ?? Buffer.from(SecretBinary).toString();
  } catch (error) {
    throw new Error(`cannot read the secret ${id}: ${messageOf(error)}`);
  } finally {
    client.destroy();
  }
};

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
  read: ReadSecret,
  id: string,
  { bare, schema, expected }: { bare: string; schema: z.ZodType<T>; expected: string },
): Promise<T> {
  const text = (await read(id)).trim();
  try {
    return schema.parse(text.startsWith('{') ? JSON.parse(text) : { [bare]: text });
  } catch {
    throw new Error(`the secret ${id} must hold ${expected}`);
  }
}
