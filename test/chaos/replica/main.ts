// A replica: one Nest application in a process of its own.
import { ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { ZookeeperLockService } from 'nestjs-zookeeper-lock';
import { block } from '../../support/block';
import { type Application, startApplication } from '../application';
import { Channel } from '../channel';
import { followClientProcess } from '../client-process';
import { Recorder } from '../history';
import { Random } from '../random';
import { Burst } from './burst';
import { FreezeWatch } from './freeze-watch';
import { scheduledJobs } from './jobs';
import type { Controls, Harness } from './protocol';
import { Witness } from './witness';
import { Workload } from './workload';

const [folder, name, build] = process.argv.slice(2) as [string, string, string];
const isReleased = build === 'released';
const recorder = new Recorder(folder, name);
const witness = new Witness(recorder);
const freezeWatch = new FreezeWatch(recorder);
const exit = () => process.exit(1);
let application: Application;
let workload: Workload;
let burst: Burst;

const controls: Controls = {
  async boot(options, jobs) {
    // As a provider, the witness is there before the first job fires.
    const following = {
      provide: Witness,
      useFactory: (locks: ZookeeperLockService) => witness.follow(locks, jobs),
      inject: [ZookeeperLockService],
    };
    const providers = [following, scheduledJobs(jobs, witness, new Random(name))];
    application = await startApplication(options, { imports: [ScheduleModule.forRoot()], providers });
    workload = new Workload(application.locks, witness, harness);
  },
  work: (seed) => workload.start(new Random(seed)),
  grants: () => workload.grants,
  linger: (titles) => workload.linger(titles),
  lingeringIn: () => workload.lingeringIn,
  async moveOn() {
    await freezeWatch.flush();
    workload.linger([]);
  },
  block,
  burst(shape, duration) {
    burst = new Burst(application.locks, witness, shape);
    return burst.endAfter(duration);
  },
  awaitHeightOfBurst: () => burst.height,
  async lastSuccesses() {
    const jobs = await application.locks.jobs();
    return Object.fromEntries(jobs.map(({ job, lastSuccess }) => [job, lastSuccess?.tick.getTime()]));
  },
  async rest() {
    for (const job of application.context.get(SchedulerRegistry).getCronJobs().values()) await job.stop();
    await workload.stop();
    await freezeWatch.flush();
  },
  async close() {
    await application.close();
    process.off('disconnect', exit);
  },
};

const harness = new Channel<Harness>(process, controls);
followClientProcess((pid, signal) => {
  // SIGKILL comes from the suite, or from the library when the process hangs.
  const hasCrashed = signal && signal !== 'SIGKILL';
  if (hasCrashed && !isReleased)
    recorder.record({ type: 'error', message: `its client process crashed with ${signal}` });
  harness.call('setClientPid', pid).catch(() => {});
});
process.on('disconnect', exit);
