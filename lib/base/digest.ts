import { createHash } from 'node:crypto';

/** A short stable name for a combination of values. */
export function digest(parts: readonly unknown[], length = 8): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, length);
}
