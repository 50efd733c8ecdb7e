import { BadRequestException, Body, Controller, Get, Param, ParseIntPipe, Post, Put } from '@nestjs/common';
import { currentLock, DistributedLock } from 'nestjs-zookeeper-lock';
import { StockService, type Stock } from './stock.service';

const lockOfItem = (item: string): string => `stock:${item}`;

@Controller('stock/:item')
export class StockController {
  constructor(private readonly stock: StockService) {}

  @Get()
  get(@Param('item') item: string): Promise<Stock> {
    return this.stock.get(item);
  }

  @Put()
  @DistributedLock(lockOfItem)
  async set(@Param('item') item: string, @Body('quantity', ParseIntPipe) quantity: number): Promise<Stock> {
    if (quantity < 0) throw new BadRequestException('quantity must not be negative');
    return this.stock.set(item, quantity, await currentLock().fencingToken());
  }

  @Post('orders')
  @DistributedLock(lockOfItem)
  async order(@Param('item') item: string): Promise<Stock> {
    return this.stock.sellOne(item, await currentLock().fencingToken());
  }

  // The same order without the lock, to show the race: it sells more than there is.
  @Post('unlocked-orders')
  orderWithoutLock(@Param('item') item: string): Promise<Stock> {
    return this.stock.sellOne(item);
  }
}
