import { createHash } from 'node:crypto';

/** A repeatable stream of choices: SHA-256 of the seed and a counter. */
export class Random {
  private drawn = 0;

  constructor(private readonly seed: string) {}

  /** A stream of its own, so that a consumer whose pace varies does not shift the choices of others. */
  fork(): Random {
    return new Random(`${this.seed}/${this.drawn++}`);
  }

  between(min: number, max: number): number {
    const bits = createHash('sha256').update(`${this.seed}:${this.drawn++}`).digest().readUInt32BE();
    return min + (bits / 2 ** 32) * (max - min);
  }

  pick<T>(items: readonly T[]): T {
    return items[Math.floor(this.between(0, items.length))]!;
  }

  shuffle<T>(items: readonly T[]): T[] {
    return items
      .map((item) => ({ item, rank: this.between(0, 1) }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ item }) => item);
  }
}
