import { randomUUID } from 'node:crypto';
import { appendFileSync, mkdirSync } from 'node:fs';
import { appendFile, readFile } from 'node:fs/promises';
import { dirname } from 'node:path';

interface Entry {
  id: string;
  item: string;
  token?: string;
  quantity?: number;
}

/**
 * Stands in for your database, and does what this does in SQL:
 *
 *     UPDATE stock SET quantity = $quantity, token = $token WHERE item = $item AND token <= $token
 *
 * The replicas append to one file on a local disk or Docker volume (not NFS). An append is atomic, and an entry counts
 * only if no entry before it has a larger token. So there is no gap between check and write for a pause to fall into.
 */
export class StockStore {
  constructor(private readonly file: string) {
    mkdirSync(dirname(file), { recursive: true });
    appendFileSync(file, '');
  }

  /** Given a token, first shuts out earlier holders: else one could still write between this read and our write. */
  async read(item: string, token?: bigint): Promise<number> {
    if (token !== undefined) await this.append(item, token);
    const entries = await this.acceptedEntries(item);
    return entries.findLast((entry) => entry.quantity !== undefined)?.quantity ?? 0;
  }

  /** Returns false, and changes nothing, if the store has seen a larger token. Without a token it is not fenced. */
  async write(item: string, quantity: number, token?: bigint): Promise<boolean> {
    const id = await this.append(item, token, quantity);
    const entries = await this.acceptedEntries(item);
    return entries.some((entry) => entry.id === id);
  }

  private async append(item: string, token?: bigint, quantity?: number): Promise<string> {
    const entry: Entry = { id: randomUUID(), item, token: token?.toString(), quantity };
    await appendFile(this.file, `${JSON.stringify(entry)}\n`);
    return entry.id;
  }

  private async acceptedEntries(item: string): Promise<Entry[]> {
    // What follows the last newline is nothing, or a line that is still being written.
    const lines = (await readFile(this.file, 'utf8')).split('\n').slice(0, -1);
    const accepted: Entry[] = [];
    let largestToken = 0n;
    for (const line of lines) {
      const entry = JSON.parse(line) as Entry;
      const token = BigInt(entry.token ?? largestToken);
      if (entry.item !== item || token < largestToken) continue;
      largestToken = token;
      accepted.push(entry);
    }
    return accepted;
  }
}
