import { Code, expectOk, isInconclusive, type Reply } from '../../zookeeper/client';
import { monotonicNow } from '../../zookeeper/clock';
import type { Session } from '../../zookeeper/session';
import { Wakeup } from '../../zookeeper/wakeup';
import { type Attempt, UNWATCHABLE_RETRY, type Win } from './attempt';
import type { Folder } from './folder';
import { OwnEntries } from './own-entries';
import { pauseAfterRefusal, throttledPause } from './pauses';
import { PlainHolderWatch } from './plain-holder-watch';
import { entryBytes, QueueEntry } from './queue-entry';
import { parseEntry, UNORDERED } from './queue-rule';
import { prepareRoot } from './root';

/** Further callers wait their turn in memory, so that one busy name cannot use up the session's bytes. */
const MAX_WAITING_ENTRIES = 1000;
const MAX_WAITING_BYTES = 150_000;
/** Longer than a folder lies idle before it is swept. */
const USED_UP_RETRY = 3000;

interface Exchange {
  folderCode: Code;
  entryCodes: Code[];
  listing?: Reply;
}

export interface QueueOwner {
  sweepLater(folder: Folder): void;
  /** The queue has no caller and no node left. */
  onQueueIdle(queue: Queue): void;
}

/**
 * This session's part in the queue of one lock. One loop creates the entries of all its callers and lists the folder.
 * Once an entry stands, `OwnEntries` decides when it holds.
 */
export class Queue {
  /** Callers without a node, in order of arrival. */
  private readonly outside = new Set<QueueEntry>();
  /** Callers who must be told now if the lock is taken. */
  private readonly needingVerdict = new Set<QueueEntry>();
  private readonly wakeup = new Wakeup();
  private readonly own: OwnEntries;
  private readonly plainHolder: PlainHolderWatch;
  private isLooping = false;
  /** Lowered when a create fails, or a throttling server would have us create and withdraw the same entries again and again. */
  private maxEntering = Infinity;
  private pause?: { until: number; reason: 'throttled' | 'used up' };

  constructor(
    private readonly session: Session,
    readonly folder: Folder,
    private readonly owner: QueueOwner,
  ) {
    this.plainHolder = new PlainHolderWatch(session, folder, this.wakeup);
    this.own = new OwnEntries(session, folder.path, {
      onChange: () => this.wake(),
      onDeletedByHand: (entry) => void this.outside.add(entry),
    });
  }

  /** Resolves with the entry once it holds, or with `undefined` if the attempt was abandoned and has left none. */
  async enter(attempt: Attempt, makesFolder: boolean): Promise<Win | 'no folder' | undefined> {
    const entry = new QueueEntry(this.session, attempt, makesFolder, this.wakeup.ring, this.own);
    this.outside.add(entry);
    attempt.wakeup.reset();
    // An entry that is unsure may have a node, which must be found before its caller may leave.
    while (entry.phase === 'unsure' || (!entry.outcome && !attempt.isAbandoned)) {
      if (attempt.demand.needsVerdict) this.needingVerdict.add(entry);
      this.wake();
      await attempt.wakeup.sleep();
    }
    this.needingVerdict.delete(entry);
    const { outcome } = entry;
    if (typeof outcome === 'object' && 'node' in outcome) return outcome;
    this.outside.delete(entry);
    const withdrawal = entry.withdraw();
    this.wake();
    await withdrawal;
    if (typeof outcome === 'object') throw outcome.error;
    return outcome;
  }

  private get hasCallers(): boolean {
    return this.outside.size + this.own.waitingCount > 0;
  }

  private wake(): void {
    if (this.isLooping) this.wakeup.ring();
    else if (this.hasCallers) void this.loop();
    else if (this.own.isEmpty) this.owner.onQueueIdle(this);
  }

  private async loop(): Promise<void> {
    this.isLooping = true;
    for (;;) {
      this.wakeup.reset();
      await this.round().catch((error: unknown) => this.failAll(error));
      if (this.folder.exists || !this.hasCallers) await this.plainHolder.stop();
      if (!this.hasCallers) break;
      const isBlind = this.own.hasBlindSpot || this.plainHolder.isBlind;
      const pauseLeft = Math.max((this.pause?.until ?? Infinity) - monotonicNow(), 0);
      await this.wakeup.sleep(isBlind ? UNWATCHABLE_RETRY : pauseLeft);
    }
    this.isLooping = false;
    this.wake();
  }

  /** One round trip, unless something is in the way. */
  private async round(): Promise<void> {
    const { folder, own } = this;
    const askedAt = monotonicNow();
    const entering = this.chooseEntering();
    const isChecking = this.awaitsVerdict;
    const { folderCode, entryCodes, listing } = await this.exchange(entering, isChecking);

    this.lineUp(entering);
    if (listing) {
      expectOk(listing, folder.path, Code.NoNode);
      folder.noteListing(listing, entering.length === 1 && !entering[0]!.attempt.target.isOrdered);
      own.applyListing(listing);
    }
    const isBehindEntries = (listing || isChecking) && own.isBlocked(listing !== undefined);
    if (isBehindEntries || this.pause?.reason === 'used up') this.reportTaken(askedAt);

    await this.checkCreates(folderCode, entryCodes);
    const metPlainNode = entryCodes.includes(Code.NoChildrenForEphemerals) && entering[0]!.makesFolder;
    if (metPlainNode && (await this.plainHolder.watch(entering[0]!.attempt))) this.reportTaken(askedAt);
    // Others may be next to enter, or have asked for a verdict too late for this round.
    else if (entering.length > 0 || this.awaitsVerdict) this.wakeup.ring();
  }

  private get awaitsVerdict(): boolean {
    return this.needingVerdict.size > 0 && this.own.waitingCount > 0;
  }

  /** Sends the creates, and behind them a listing if one is needed. When it resolves, no entry is unsure. */
  private async exchange(entering: readonly QueueEntry[], isChecking: boolean): Promise<Exchange> {
    const { session, folder } = this;
    const [folderCode, entryCodes, listing] = await Promise.all([
      entering.length > 0 && !folder.exists ? folder.create(session) : Code.Ok,
      Promise.all(entering.map((entry) => entry.create())),
      this.own.needsListing(entering.length > 0)
        ? session.persist(['children', folder.path])
        : // Any reply will do as a check: had a watched entry gone, its event would have come first.
          isChecking
          ? session.persist(['get', folder.path, false]).then(() => undefined)
          : undefined,
    ]);
    return {
      folderCode,
      entryCodes,
      listing: entryCodes.some(isInconclusive) ? await this.findUnsure(entering) : listing,
    };
  }

  private chooseEntering(): QueueEntry[] {
    const { folder } = this;
    if (this.outside.size === 0 || (this.pause && monotonicNow() >= this.pause.until)) this.pause = undefined;
    if (this.outside.size === 0 || this.pause) return [];
    const entering: QueueEntry[] = [];
    const maxWaiting = Math.min(MAX_WAITING_ENTRIES, MAX_WAITING_BYTES / entryBytes(folder.path, 'exclusive'));
    let room = maxWaiting - this.own.waitingCount;
    for (const entry of this.outside) {
      // Without a folder, one create is enough to learn whether a plain lock is in the way.
      const mayEnter = entering.length < (folder.exists ? this.maxEntering : 1);
      if (room-- <= 0) break;
      if (!folder.exists && !entry.makesFolder) this.finish(entry, 'no folder');
      else if (!mayEnter) entry.standBy();
      else if (entry.getReady()) entering.push(entry);
    }
    return entering;
  }

  /** Lists until it is known which of these creates made a node, as one that was overlooked would hold for ever. */
  private async findUnsure(entries: readonly QueueEntry[]): Promise<Reply> {
    for (;;) {
      const listing = await this.session.persist(['children', this.folder.path]);
      if (listing.code === Code.Ok || listing.code === Code.NoNode || this.session.ended) {
        for (const entry of entries) if (entry.phase === 'unsure') entry.findIn(listing.children ?? []);
        return listing;
      }
      await pauseAfterRefusal();
    }
  }

  /** Hands on the entries that stand. Those behind one that failed enter again, or they would overtake it. */
  private lineUp(entering: readonly QueueEntry[]): void {
    const failed = entering.findIndex((entry) => entry.phase === 'absent' && this.outside.has(entry));
    for (const [index, entry] of entering.entries()) {
      const { name } = entry;
      if (name === undefined) continue;
      if (parseEntry(name).sequence === UNORDERED) this.onCounterUsedUp(entry);
      else if (failed >= 0 && index > failed) void entry.withdraw();
      else {
        this.outside.delete(entry);
        this.own.add(name, entry);
      }
    }
    if (failed >= 0 && entering.length > 1) this.maxEntering = failed + 1;
    else if (failed < 0 && entering.length > 0) this.maxEntering *= 2;
  }

  /** The entry has no place in the order, and more of them would only keep the folder from being removed. */
  private onCounterUsedUp(entry: QueueEntry): void {
    void entry.withdraw();
    if (this.pause?.reason === 'used up') return;
    this.pause = { until: monotonicNow() + USED_UP_RETRY, reason: 'used up' };
    this.owner.sweepLater(this.folder);
    this.session.warn(
      `The sequence counter of ${this.folder.path} is used up. Callers wait until the empty folder is removed.`,
    );
  }

  /** Throws if a create was refused, and mends what can be mended. */
  private async checkCreates(folderCode: Code, entryCodes: readonly Code[]): Promise<void> {
    const { session, folder } = this;
    for (const code of [folderCode, ...entryCodes]) {
      if (code === Code.Throttled) {
        this.pause ??= { until: monotonicNow() + throttledPause(), reason: 'throttled' };
      } else if (code === Code.NoNode || code === Code.NoChildrenForEphemerals) folder.noteMissing();
      else if (!isInconclusive(code)) expectOk({ code }, folder.path, Code.NodeExists);
    }
    if (folderCode === Code.NoNode) await prepareRoot(session, folder.root);
  }

  private reportTaken(askedAt: number): void {
    for (const entry of this.needingVerdict) {
      const { demand } = entry.attempt;
      if (!entry.outcome) demand.reportTaken(askedAt);
      if (!demand.needsVerdict) this.needingVerdict.delete(entry);
    }
  }

  private failAll(error: unknown): void {
    for (const entry of this.outside) this.finish(entry, { error });
    this.own.failAll(error);
  }

  private finish(entry: QueueEntry, outcome: 'no folder' | { error: unknown }): void {
    this.outside.delete(entry);
    entry.finish(outcome);
  }
}
