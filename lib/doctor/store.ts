import { randomUUID } from 'node:crypto';
import { Trouble } from '../base/errors.ts';
import type { Dependencies } from '../run/task.ts';
import { type CheckResult, ok } from './findings.ts';

/** The step function may delete nothing, so on AWS doctor overwrites one small object. */
const KEPT_KEY = 'doctor.json';

export async function checkStore({ store, origin }: Dependencies): Promise<CheckResult> {
  const token = randomUUID();
  const key = origin === 'aws' ? KEPT_KEY : `doctor-${token}.json`;
  const body = (turn: number): string => `${JSON.stringify({ token, turn })}\n`;
  const where = store.locate(key).slice(0, -key.length - 1);
  const lacking = (what: string): Trouble =>
    new Trouble(`${where} ${what}`, { remedy: 'Use a folder, S3, or a server with the conditional writes of S3.' });

  await store.put(key, body(1));
  try {
    const first = await store.get(key);
    if (!first || !(await store.list(key)).includes(key)) throw lacking('does not show what was just written');
    if (await store.create(key, body(2))) throw lacking('lets a create-only write replace an object');
    await store.put(key, body(3));
    if (await store.swap(key, body(4), first.version)) throw lacking('accepts a write that is based on an old version');
  } finally {
    if (key !== KEPT_KEY) await store.delete(key);
  }
  return ok(`${where} can be written, read and listed, and its conditional writes hold`);
}
