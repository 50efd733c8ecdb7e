import { BadRequestException, Body, Controller, Get, Param, ParseIntPipe, Post, Put } from '@nestjs/common';
import { currentLock, DistributedLock, lockName } from 'nestjs-zookeeper-lock';
import { ItemPipe } from './item.pipe';
import { StockService, type Stock } from './stock.service';

const LARGEST_INTEGER_IN_SQL = 2 ** 31 - 1;

const lockOfItem = (item: string): string => lockName`stock:${item}`;

@Controller('stock/:item')
export class StockController {
  constructor(private readonly stock: StockService) {}

  @Get()
  get(@Param('item', ItemPipe) item: string): Promise<Stock> {
    return this.stock.get(item);
  }

  @Put()
  @DistributedLock(lockOfItem)
  async set(@Param('item', ItemPipe) item: string, @Body('quantity', ParseIntPipe) quantity: number): Promise<Stock> {
    if (quantity < 0 || quantity > LARGEST_INTEGER_IN_SQL) {
      throw new BadRequestException(`quantity must be from 0 to ${LARGEST_INTEGER_IN_SQL}`);
    }
    return this.stock.set(item, quantity, await currentLock().fencingToken());
  }

  @Post('orders')
  @DistributedLock(lockOfItem)
  async order(@Param('item', ItemPipe) item: string): Promise<Stock> {
    return this.stock.sellOne(item, await currentLock().fencingToken());
  }

  // The same order without the lock, to show the race: it sells more than there is.
  @Post('unlocked-orders')
  orderWithoutLock(@Param('item', ItemPipe) item: string): Promise<Stock> {
    return this.stock.sellOneUnfenced(item);
  }
}
