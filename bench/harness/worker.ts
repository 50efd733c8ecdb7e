import { type ChildProcessByStdio, spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import { now } from '../clock';
import type { Family } from '../contestants';
import { type Call, FIELDS_PER_CALL, type Job, LEASE } from '../job';
import { curatorClassPath } from '../peers/install';

const PATIENCE = 240_000;

/** A process that takes locks as it is told to. */
export class Worker {
  readonly ready: Promise<void>;
  readonly process: ChildProcessByStdio<Writable, Readable, null>;
  private readonly answers: AsyncIterator<string>;
  private readonly callsFile: string;

  constructor(
    private readonly family: Family,
    address: string,
    scratchFolder: string,
    profileFolder?: string,
  ) {
    const [program, args] =
      family === 'curator'
        ? ['java', ['-XX:-UsePerfData', '-cp', curatorClassPath(), 'CuratorWorker', address, String(LEASE)]]
        : [process.execPath, [join(__dirname, '../workers', `${family}.js`), address, profileFolder ?? '']];
    this.process = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'] });
    this.answers = createInterface({ input: this.process.stdout })[Symbol.asyncIterator]();
    this.callsFile = join(scratchFolder, `calls-${this.process.pid}`);
    this.ready = this.nextAnswer();
  }

  perform(job: Omit<Job, 'callsFile'>): Promise<void> {
    const answer = this.nextAnswer();
    this.process.stdin.write(`${JSON.stringify({ ...job, callsFile: this.callsFile })}\n`);
    return answer;
  }

  /** The calls of the last job. */
  readCalls(): Call[] {
    // Copied, because a small Buffer lies somewhere inside a shared pool.
    const fields = new Float64Array(new Uint8Array(readFileSync(this.callsFile)).buffer);
    return Array.from({ length: fields.length / FIELDS_PER_CALL }, (_, index) => {
      const at = index * FIELDS_PER_CALL;
      return { askedAt: fields[at]!, enteredAt: fields[at + 1]!, leftAt: fields[at + 2]!, outcome: fields[at + 3]! };
    });
  }

  async stop(): Promise<void> {
    this.process.stdin.end();
    await this.answers.next();
  }

  private async nextAnswer(): Promise<void> {
    const askedAt = now();
    const watchdog = setTimeout(() => this.process.kill('SIGKILL'), PATIENCE).unref();
    const { done, value } = await this.answers.next();
    clearTimeout(watchdog);
    if (done) throw new Error(`A worker of ${this.family} ended, or was silent for ${PATIENCE / 1000} s`);
    // The exclusion check compares times from different processes.
    const isSameClock = Number(value) >= askedAt && Number(value) <= now();
    if (!isSameClock) throw new Error(`A worker of ${this.family} answered "${value}", which is not the time`);
  }
}
