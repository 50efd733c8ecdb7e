import type { ChildProcess } from 'node:child_process';

type Message = { id: number; method: string; args: unknown[] } | { id: number; result?: unknown; error?: string };
type Methods<T> = { [Name in keyof T]: (...args: never[]) => unknown };

/** Calls in both directions between a process and its forked child. */
export class Channel<Remote extends Methods<Remote>> {
  private readonly pending = new Map<number, { resolve(result: unknown): void; reject(error: Error): void }>();
  private nextId = 0;

  constructor(
    private readonly peer: ChildProcess | NodeJS.Process,
    private readonly local: object,
  ) {
    peer.on('message', (message: Message) => void this.receive(message));
    peer.once('disconnect', () => {
      for (const call of this.pending.values()) call.reject(new Error('The other process has gone'));
    });
  }

  call<Name extends keyof Remote & string>(
    method: Name,
    ...args: Parameters<Remote[Name]>
  ): Promise<Awaited<ReturnType<Remote[Name]>>> {
    return new Promise((resolve, reject) => {
      if (!this.peer.connected) throw new Error('The other process has gone');
      this.pending.set(this.nextId, { resolve, reject });
      this.send({ id: this.nextId++, method, args });
    });
  }

  private async receive(message: Message): Promise<void> {
    const { id } = message;
    if ('method' in message) {
      try {
        this.send({ id, result: await Reflect.get(this.local, message.method).apply(this.local, message.args) });
      } catch (error) {
        this.send({ id, error: String(error) });
      }
      return;
    }
    if (message.error) this.pending.get(id)?.reject(new Error(message.error));
    else this.pending.get(id)?.resolve(message.result);
    this.pending.delete(id);
  }

  private send(message: Message): void {
    // A write fails only when the peer has gone, which the disconnect event reports.
    (this.peer as ChildProcess).send(message, () => {});
  }
}
