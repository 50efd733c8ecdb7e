/** A map for hints. It keeps at least the keys that were set last, up to its capacity, and at most twice as many. */
export class Recent<Value> {
  private newer = new Map<string, Value>();
  private older = new Map<string, Value>();

  constructor(private readonly capacity: number) {}

  get(key: string): Value | undefined {
    return this.newer.get(key) ?? this.older.get(key);
  }

  set(key: string, value: Value): void {
    if (this.newer.set(key, value).size < this.capacity) return;
    this.older = this.newer;
    this.newer = new Map();
  }
}
