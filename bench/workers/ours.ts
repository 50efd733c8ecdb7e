import { Injectable } from '@nestjs/common';
import {
  DistributedLock,
  type Lock,
  type LockName,
  type LockOptions,
  ZookeeperLockService,
} from 'nestjs-zookeeper-lock';
import { startApplication } from '../application';
import type { Job } from '../job';
import { lockModule } from '../lock-module';
import type { Section, WithLock } from './callers';
import { profileForkedChildren } from './profile';
import { serve } from './serve';

const READER: LockOptions = { shared: true };

@Injectable()
class Decorated {
  @DistributedLock((name: LockName) => name)
  run(_name: LockName, section: Section): Promise<void> {
    return section();
  }
}

function throughService(locks: ZookeeperLockService, job: Job): WithLock {
  const options = optionsFor(job);
  return (name, section, isReader) =>
    locks.withLock(name, job.readsToken ? afterToken(section) : section, isReader ? READER : options);
}

function optionsFor({ contestant, permits }: Job): LockOptions | undefined {
  if (contestant === 'fair') return { fair: true };
  return permits > 1 ? { permits } : undefined;
}

function afterToken(section: Section): (lock: Lock) => Promise<void> {
  return (lock) => lock.fencingToken().then(section);
}

void serve(async (connect) => {
  const profileFolder = process.argv[3];
  if (profileFolder) profileForkedChildren(profileFolder);
  const app = await startApplication({ imports: [lockModule(connect)], providers: [Decorated] });
  const decorated = app.get(Decorated);
  return (job) =>
    job.contestant === 'decorator'
      ? (name, section) => decorated.run(name, section)
      : throughService(app.get(ZookeeperLockService), job);
});
