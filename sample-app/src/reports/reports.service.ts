import { Injectable, Logger } from '@nestjs/common';
import { Cron } from '@nestjs/schedule';
import { DistributedLock } from 'nestjs-zookeeper-lock';

const REMEMBERED_REPORTS = 100;

@Injectable()
export class ReportsService {
  /** When this replica sent its latest reports. */
  readonly sentAt: Date[] = [];
  private readonly logger = new Logger(ReportsService.name);

  // Every replica has this schedule. One of them runs each tick, and the others skip it.
  @Cron('*/2 * * * * *')
  @DistributedLock('report')
  async send(): Promise<void> {
    this.logger.log('Sending the report');
    this.sentAt.push(new Date());
    if (this.sentAt.length > REMEMBERED_REPORTS) this.sentAt.shift();
  }
}
