import { createHash } from 'node:crypto';

/** Choices that depend only on the seed. It is hashed once and then stepped (mulberry32), since millions are drawn. */
export function randomOf(seed: string) {
  let state = createHash('sha256').update(seed).digest().readInt32BE();
  function next() {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  }
  const between = (least: number, most: number) => least + Math.floor(next() * (most - least + 1));
  return {
    between,
    chance: (share: number) => next() < share,
    pick: <T>(items: T[]): T => items[between(0, items.length - 1)],
    /** A key, as often as its weight. `false` weighs nothing, so that a weight can be written `applies && 3`. */
    weighted(weights: Record<string, unknown>): string {
      const entries = Object.entries(weights).filter(([, weight]) => weight) as [string, number][];
      let rest = next() * entries.reduce((sum, [, weight]) => sum + weight, 0);
      for (const [key, weight] of entries) {
        rest -= weight;
        if (rest < 0) return key;
      }
      throw new Error('nothing to choose from');
    },
  };
}
