import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Post } from '@nestjs/common';
import { currentLock, DistributedLock } from 'nestjs-zookeeper-lock';

export interface Work {
  startedAt: number;
  endedAt: number;
}

@Controller('work')
export class WorkController {
  @Post()
  @DistributedLock('lock1')
  async work(): Promise<Work> {
    const startedAt = Date.now();
    // The signal stops the work if the lock is lost.
    await sleep(1_800, undefined, { signal: currentLock().signal });
    return { startedAt, endedAt: Date.now() };
  }
}
