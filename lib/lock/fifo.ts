interface Place<T> {
  readonly member: T;
  before?: Place<T>;
  after?: Place<T>;
}

/**
 * First in, first out, and any member may leave early, all in constant time. A `Set` would not do: finding its first
 * member walks over the gaps that earlier ones left.
 */
export class Fifo<T> {
  private readonly places = new Map<T, Place<T>>();
  private head?: Place<T>;
  private tail?: Place<T>;

  get size(): number {
    return this.places.size;
  }

  get first(): T | undefined {
    return this.head?.member;
  }

  add(member: T): void {
    const place: Place<T> = { member, before: this.tail, after: undefined };
    this.places.set(member, place);
    if (this.tail) this.tail.after = place;
    else this.head = place;
    this.tail = place;
  }

  delete(member: T): void {
    const place = this.places.get(member);
    if (!place) return;
    const { before, after } = place;
    this.places.delete(member);
    if (before) before.after = after;
    else this.head = after;
    if (after) after.before = before;
    else this.tail = before;
  }

  [Symbol.iterator](): Iterator<T> {
    return this.places.keys();
  }
}
