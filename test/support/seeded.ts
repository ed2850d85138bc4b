import { createHash } from 'node:crypto';

/** Numbers in [0, 1) that depend only on the seed and on how many came before. */
export function seeded(seed: number | string) {
  let count = 0;
  return () => createHash('sha256').update(`${seed} ${count++}`).digest().readUInt32BE() / 2 ** 32;
}
