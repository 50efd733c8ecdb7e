import { setTimeout as sleep } from 'node:timers/promises';
import { GoneException, Injectable, ServiceUnavailableException } from '@nestjs/common';
import { StockStore } from './stock.store';

export interface Stock {
  item: string;
  quantity: number;
}

const CHECKOUT_DURATION = 20;

@Injectable()
export class StockService {
  constructor(private readonly store: StockStore) {}

  async get(item: string): Promise<Stock> {
    return { item, quantity: await this.store.read(item) };
  }

  async set(item: string, quantity: number, token?: bigint): Promise<Stock> {
    const written = await this.store.write(item, quantity, token);
    if (!written) throw new ServiceUnavailableException('The stock changed hands; try again');
    return { item, quantity };
  }

  /** Read, check, write: correct only while no other replica does the same. */
  async sellOne(item: string, token?: bigint): Promise<Stock> {
    const quantity = await this.store.read(item, token);
    if (quantity === 0) throw new GoneException('Sold out');
    // Stands for the slow part of a real checkout.
    await sleep(CHECKOUT_DURATION);
    return this.set(item, quantity - 1, token);
  }
}
