import type { Fact } from './history';

/** A counter, and its control: a twin that takes every write, whatever its token. */
export interface Values {
  fenced: number;
  unfenced: number;
}

/** Stands for the database that the locks protect: one counter a name. */
export class CounterStore {
  /** Fencing has refused a write by which the twin lost an update. */
  wasPutToTheTest = false;
  private readonly counters = new Map<string, Values & { fence: bigint; writes: number }>();

  constructor(private readonly record: (fact: Fact) => void) {}

  /**
   * A read raises the fence too. Otherwise an earlier holder's write could land between this read and the write that
   * follows it, be accepted, and be overwritten.
   */
  read(name: string, token: string): Values {
    const counter = this.counterOf(name);
    if (BigInt(token) > counter.fence) counter.fence = BigInt(token);
    return { fenced: counter.fenced, unfenced: counter.unfenced };
  }

  write(writer: string, name: string, token: string, values: Values): void {
    const counter = this.counterOf(name);
    const accepted = BigInt(token) >= counter.fence;
    if (accepted) counter.fenced = values.fenced;
    else if (values.unfenced <= counter.unfenced) this.wasPutToTheTest = true;
    counter.unfenced = values.unfenced;
    counter.writes++;
    this.record({ type: 'write', name, writer, token, accepted, ...values });
  }

  writesTo(name: string): number {
    return this.counterOf(name).writes;
  }

  private counterOf(name: string) {
    if (!this.counters.has(name)) this.counters.set(name, { fenced: 0, unfenced: 0, fence: 0n, writes: 0 });
    return this.counters.get(name)!;
  }
}
