import { createHash } from 'node:crypto';

/** Numbers in [0, 1) that depend only on the seed and on how many came before. */
export function seeded(seed: number | string) {
  let count = 0;
  return () => createHash('sha256').update(`${seed} ${count++}`).digest().readUInt32BE() / 2 ** 32;
}

export function sample<T>(items: T[], count: number, random: () => number): T[] {
  const ranked = items.map((item) => ({ item, rank: random() })).sort((a, b) => a.rank - b.rank);
  return ranked.slice(0, count).map(({ item }) => item);
}
