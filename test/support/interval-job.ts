import { Injectable } from '@nestjs/common';
import { Interval, ScheduleModule } from '@nestjs/schedule';
import { DistributedLock } from 'nestjs-zookeeper-lock';

/** A job that gets the record `.ticks/job#Jobs.run`: what an application needs to have it, and how often it has run. */
export function intervalJob() {
  let runs = 0;
  @Injectable()
  class Jobs {
    @Interval(50)
    @DistributedLock('job')
    async run() {
      runs++;
    }
  }
  return { metadata: { imports: [ScheduleModule.forRoot()], providers: [Jobs] }, runs: () => runs };
}
