import { setTimeout as sleep } from 'node:timers/promises';
import { ConflictException, GoneException, Injectable, NotFoundException } from '@nestjs/common';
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
    const quantity = await this.store.readUnfenced(item);
    if (quantity === undefined) throw new NotFoundException('No such item');
    return { item, quantity };
  }

  async set(item: string, quantity: number, token: bigint): Promise<Stock> {
    return { item, quantity: accepted(await this.store.set(item, quantity, token)) };
  }

  /** Read, check, write: correct only while no other replica does the same. */
  async sellOne(item: string, token: bigint): Promise<Stock> {
    const left = await checkOut(accepted(await this.store.read(item, token)));
    return { item, quantity: accepted(await this.store.write(item, left, token)) };
  }

  async sellOneUnfenced(item: string): Promise<Stock> {
    const left = await checkOut((await this.get(item)).quantity);
    await this.store.writeUnfenced(item, left);
    return { item, quantity: left };
  }
}

function accepted(quantity: number | undefined): number {
  if (quantity === undefined) throw new ConflictException('No such item, or a newer holder has it');
  return quantity;
}

/** Resolves with the quantity that is left. */
async function checkOut(quantity: number): Promise<number> {
  if (quantity === 0) throw new GoneException('Sold out');
  // Stands for the slow part of a real checkout.
  await sleep(CHECKOUT_DURATION);
  return quantity - 1;
}
