import { setTimeout as delay } from 'node:timers/promises';
import type { Type } from '@nestjs/common';
import { Cron } from '@nestjs/schedule';
import { currentLock, DistributedLock } from 'nestjs-zookeeper-lock';
import type { Job } from '../jobs';
import type { Random } from '../random';
import type { Witness } from './witness';

/** The short wait has an outage cost the tick its firing, so that only catching up can save it. */
const INSISTENT = { catchUp: true, rerunIfInterrupted: true, waitTimeout: 300 };

/** A provider with a locked `@Cron` method for each job. */
export function scheduledJobs(jobs: Job[], witness: Witness, random: Random): Type {
  class Jobs {}
  for (const { name, period, offset, longestRun, isInsistent } of jobs) {
    const descriptor: PropertyDescriptor = {
      async value(firedAt: number) {
        const lock = currentLock();
        await witness.observe(lock, [name], 'exclusive', async (hold) => {
          witness.recorder.record({ type: 'tick', hold, tick: lock.tick?.getTime() ?? firedAt - (firedAt % 1000) });
          await delay(random.between(0, longestRun), undefined, { signal: lock.signal }).catch(() => {});
        });
      },
    };
    const decorators = [
      Cron(`${offset / 1000}-59/${period / 1000} * * * * *`, { name }),
      passFiringTime,
      DistributedLock(name, isInsistent ? INSISTENT : {}),
    ] as MethodDecorator[];
    Object.defineProperty(Jobs.prototype, name, Reflect.decorate(decorators, Jobs.prototype, name, descriptor));
  }
  return Jobs;
}

/** The released build does not tell a job which tick it runs. */
function passFiringTime(_target: object, _key: string | symbol, descriptor: PropertyDescriptor): void {
  const locked = descriptor.value as (firedAt: number) => Promise<void>;
  descriptor.value = function (this: object) {
    return locked.call(this, Date.now());
  };
}
