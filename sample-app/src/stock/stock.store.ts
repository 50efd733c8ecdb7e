import { Injectable, Logger, type OnApplicationBootstrap, type OnApplicationShutdown } from '@nestjs/common';
import { DistributedLock } from 'nestjs-zookeeper-lock';
import { Pool } from 'pg';

// Not "stock": DATABASE_URL may lead to a database that has a table of that name.
const TABLE = 'zookeeper_lock_sample_stock';

/** Each method that takes a token gives undefined, and changes nothing, once the row has seen a larger one. */
@Injectable()
export class StockStore implements OnApplicationBootstrap, OnApplicationShutdown {
  private readonly logger = new Logger(StockStore.name);

  constructor(private readonly pool: Pool) {
    // Without a listener, an idle connection that breaks would end the process.
    pool.on('error', (error) => this.logger.warn(error.message));
  }

  // Replicas boot together, and PostgreSQL fails one of two such statements that run at once.
  @DistributedLock('stock-table')
  async onApplicationBootstrap(): Promise<void> {
    await this.pool.query(
      `CREATE TABLE IF NOT EXISTS ${TABLE} (item TEXT PRIMARY KEY, quantity INTEGER NOT NULL, fence BIGINT NOT NULL)`,
    );
  }

  onApplicationShutdown(): Promise<void> {
    return this.pool.end();
  }

  /** Adds the item if it is new. */
  set(item: string, quantity: number, token: bigint): Promise<number | undefined> {
    return this.quantity(
      `INSERT INTO ${TABLE} AS stock (item, fence, quantity) VALUES ($1, $2, $3)
       ON CONFLICT (item) DO UPDATE SET fence = $2, quantity = $3 WHERE stock.fence <= $2 RETURNING quantity`,
      [item, token, quantity],
    );
  }

  /** Records the token, or an earlier holder could still write between this read and our write. */
  read(item: string, token: bigint): Promise<number | undefined> {
    const sql = `UPDATE ${TABLE} SET fence = $2 WHERE item = $1 AND fence <= $2 RETURNING quantity`;
    return this.quantity(sql, [item, token]);
  }

  /** Follows a `read` with the same token. */
  write(item: string, quantity: number, token: bigint): Promise<number | undefined> {
    const sql = `UPDATE ${TABLE} SET quantity = $3 WHERE item = $1 AND fence = $2 RETURNING quantity`;
    return this.quantity(sql, [item, token, quantity]);
  }

  readUnfenced(item: string): Promise<number | undefined> {
    return this.quantity(`SELECT quantity FROM ${TABLE} WHERE item = $1`, [item]);
  }

  writeUnfenced(item: string, quantity: number): Promise<number | undefined> {
    return this.quantity(`UPDATE ${TABLE} SET quantity = $2 WHERE item = $1 RETURNING quantity`, [item, quantity]);
  }

  private async quantity(sql: string, values: unknown[]): Promise<number | undefined> {
    const { rows } = await this.pool.query<{ quantity: number }>(sql, values);
    return rows[0]?.quantity;
  }
}
