/** First in, first out, and any member may leave early. All in constant time. */
export class Fifo<T> {
  private readonly members = new Set<T>();
  /** A fresh iterator would walk over the gaps that earlier members left, which is quadratic in all. */
  private cursor?: Iterator<T, undefined>;
  private head?: T;

  get size(): number {
    return this.members.size;
  }

  get first(): T | undefined {
    if (this.members.size > 0) this.head ??= (this.cursor ??= this.members.values()).next().value;
    return this.head;
  }

  add(member: T): void {
    this.members.add(member);
  }

  delete(member: T): void {
    this.members.delete(member);
    if (member === this.head) this.head = undefined;
    // An idle iterator keeps alive every table that the set has outgrown.
    if (this.members.size === 0) this.cursor = undefined;
  }

  [Symbol.iterator](): Iterator<T> {
    return this.members.values();
  }
}
