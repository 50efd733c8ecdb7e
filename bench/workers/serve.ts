import { createInterface } from 'node:readline';
import { now } from '../clock';
import type { Job } from '../job';
import type { CallLog } from './call-log';
import { runCallers, type WithLock } from './callers';
import { withProfile } from './profile';

/** Connects to the server, and returns what gives each job its lock. */
type Connect = (address: string) => Promise<(job: Job) => WithLock>;

/** The main loop of a worker: answers once when connected and once for each job, and exits when its input ends. */
export async function serve(connect: Connect): Promise<void> {
  const lockFor = await connect(process.argv[2]!);
  const lines = createInterface({ input: process.stdin }).on('close', () => process.exit());
  answer();
  for await (const line of lines) {
    const job = JSON.parse(line) as Job;
    await (job.keepsLock ? lockFor(job)(job.name, () => new Promise(answer), false) : perform(job, lockFor(job)));
  }
}

async function perform(job: Job, withLock: WithLock): Promise<void> {
  const run = (): Promise<CallLog> => runCallers(job, withLock);
  const log = await (job.profileFile ? withProfile(job.profileFile, run) : run());
  log.save(job.callsFile);
  answer();
}

function answer(): void {
  console.log(String(now()));
}
