import type { Holder, JobRecord, RunRecord, SharedRecord } from './tick-record';
import { GRACE, MAX_CLOCK_SKEW, MAX_SPANS, type Span, type Timetable } from './timetable';

export const MAX_ATTEMPTS = 3;
/** How long a record outlasts the job's next due time. */
const RETENTION = 30 * 86_400_000;

/** How a run can leave the lock by itself. */
export type Ending = 'succeeded' | 'failed' | 'unknown';

/** What the cluster has yet to be told. Whoever stores the record that says so tells it. */
export interface Findings {
  interrupted?: RunRecord;
  missed: Span[];
}

/** A job's records as they were read, and all rules for changing them. It does no I/O. */
export class History {
  readonly findings: Findings = { missed: [] };
  private readonly ranByFirstRelease: Span[];

  constructor(
    readonly record: JobRecord,
    readonly shared: SharedRecord | undefined,
    private readonly timetable: Timetable,
  ) {
    this.ranByFirstRelease = shared?.ranByFirstRelease ?? shared?.ran ?? [];
  }

  get hasFindings(): boolean {
    return this.findings.interrupted !== undefined || this.findings.missed.length > 0;
  }

  /** The node of the last run, unless that run is known to have ended. */
  get holder(): Holder | undefined {
    const { run } = this.record;
    if (run?.outcome === 'running') return run.holder;
    return this.shared?.ranByFirstRelease ? undefined : this.shared?.holder;
  }

  get runToRepeat(): RunRecord | undefined {
    const { run } = this.record;
    return run?.outcome === 'interrupted' && run.attempt < MAX_ATTEMPTS ? run : undefined;
  }

  get isOfAnotherTimetable(): boolean {
    return this.record.timetable !== this.timetable.text;
  }

  hasRun(time: number, now: number): boolean {
    return [this.record.ran, this.ranByFirstRelease].some((ran) => !this.timetable.claim(ran, time, now));
  }

  /** The due time that follows the latest tick that ran. A job that has never run has none. */
  nextDue(now: number): number {
    const last = this.lastOf([...this.record.ran, ...this.ranByFirstRelease], now);
    if (last === undefined || this.isOfAnotherTimetable) return Infinity;
    return this.timetable.nextDue(Math.max(last, this.record.since));
  }

  /** Nothing that was due before now, by the old timetable or the new, will count as missed. */
  adoptTimetable(now: number): void {
    Object.assign(this.record, { timetable: this.timetable.text, since: now, accounted: [[0, now]] });
    this.keep(now);
  }

  /** Also true of a record that has not been stored yet. */
  isAboutToExpire(now: number): boolean {
    return (this.record.keepUntil ?? 0) < now + RETENTION / 2;
  }

  keep(now: number): void {
    const due = this.timetable.nextDue(now);
    this.record.keepUntil = (due < Infinity ? due : now) + RETENTION;
  }

  /** Call it once the node of the last run is known to be gone. */
  noteHolderGone(now: number): void {
    const { run } = this.record;
    if (run?.outcome !== 'running') return;
    this.record.run = this.findings.interrupted = { ...run, outcome: 'interrupted', endedAt: now };
  }

  addTick(time: number, now: number): void {
    const { record, shared, timetable } = this;
    // The first release reports nothing, so we answer only for what comes after its last run.
    if (record.accounted.length === 0) record.accounted = [[0, this.lastOf(this.ranByFirstRelease, now) ?? time]];
    record.ran = timetable.claim(record.ran, time, now)!;
    if (shared) shared.ran = timetable.claim(shared.ran, time, now) ?? shared.ran;
  }

  begin(run: RunRecord): void {
    const { record, shared, ranByFirstRelease } = this;
    record.run = run;
    this.keep(run.startedAt);
    if (shared) Object.assign(shared, { holder: run.holder, ranByFirstRelease, keepUntil: record.keepUntil });
  }

  end(run: RunRecord, outcome: Ending, now: number): void {
    const { record } = this;
    const ended = { ...run, outcome, endedAt: outcome === 'unknown' ? undefined : now };
    if (outcome === 'succeeded') record.lastSuccess = ended;
    // A run that has released its lock may have been overtaken.
    if (record.run?.id !== run.id) return;
    const heldLock = record.run.outcome === 'running';
    record.run = ended;
    this.keep(now);
    if (!heldLock) return;
    // Each replica has said that it skipped these.
    const overlapped = this.timetable.followsLocalClock ? this.timetable.nextDue(run.startedAt) : run.startedAt;
    if (overlapped <= now) record.accounted.push([overlapped, now]);
  }

  /** Finds the ticks that nobody ran, and moves the first span of `accounted` past them. */
  noteMissed(now: number): void {
    const { record, timetable } = this;
    if (this.isOfAnotherTimetable || this.lastOf([...record.ran, ...this.ranByFirstRelease], now) === undefined) return;
    const byFirstRelease: Span = [0, this.lastOf(this.ranByFirstRelease, now) ?? 0];
    const spans = this.plausible([byFirstRelease, ...record.accounted, ...record.ran], now).sort(([a], [b]) => a - b);
    let cursor = 0;
    for (const [first, last] of [...spans, [Infinity, Infinity] as Span]) {
      // Replicas whose clocks are ahead leave gaps in the future, which the others are about to fill.
      const gapEnd = cursor > 0 && first > cursor ? this.endOfGap(first) : 0;
      const gap = gapEnd > 0 ? timetable.dueBetween(cursor, Math.min(gapEnd, now)) : undefined;
      if (gap && gap[0] > now - GRACE) break;
      if (gap) {
        this.findings.missed.push(gap);
        cursor = gap[1];
      }
      if (gapEnd > now && (first === Infinity || timetable.dueBetween(cursor, gapEnd))) break;
      cursor = Math.max(cursor, last);
    }
    const ahead = this.plausible(record.accounted, now).filter(([, last]) => last > cursor);
    record.accounted = [[0, cursor], ...ahead.slice(0, MAX_SPANS)];
  }

  private endOfGap(nextFiring: number): number {
    return nextFiring === Infinity ? Infinity : this.timetable.tickOf(nextFiring) - 1;
  }

  private lastOf(spans: Span[], now: number): number | undefined {
    const lasts = this.plausible(spans, now).map(([, last]) => last);
    return lasts.length > 0 ? Math.max(...lasts) : undefined;
  }

  /** Without what a broken clock wrote. */
  private plausible(spans: Span[], now: number): Span[] {
    const limit = this.timetable.nextDue(now) + 2 * MAX_CLOCK_SKEW;
    return spans.filter(([, last]) => last <= limit);
  }
}
