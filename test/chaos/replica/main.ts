// A replica: one Nest application in a process of its own.
import { type Application, startApplication } from '../application';
import { Channel } from '../channel';
import { followClientProcess } from '../client-process';
import { Recorder } from '../history';
import { Random } from '../random';
import { FreezeWatch } from './freeze-watch';
import type { Controls, Harness } from './protocol';
import { Workload } from './workload';
import { block } from '../../support/block';

const [folder, name] = process.argv.slice(2) as [string, string];
const recorder = new Recorder(folder, name);
const freezeWatch = new FreezeWatch(recorder);
const exit = () => process.exit(1);
let application: Application;
let workload: Workload;

const controls: Controls = {
  async boot(options) {
    application = await startApplication(options);
    workload = new Workload(application.locks, recorder, harness);
  },
  work: (seed) => workload.start(new Random(seed)),
  async status() {
    await freezeWatch.flush();
    return { grants: workload.grants, isLingering: workload.lingerers > 0 };
  },
  linger: (title) => workload.linger(title),
  block,
  async rest() {
    await workload.stop();
    await freezeWatch.flush();
  },
  async close() {
    await application.close();
    process.off('disconnect', exit);
  },
};

const harness = new Channel<Harness>(process, controls);
followClientProcess((pid) => void harness.call('setClientPid', pid).catch(() => {}));
process.on('disconnect', exit);
