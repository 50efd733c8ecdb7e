import { randomBytes } from 'node:crypto';
import { Code, expectOk, NodeKind, type Reply } from '../../zookeeper/client';
import { monotonicNow } from '../../zookeeper/clock';
import { protect } from '../../zookeeper/folders';
import type { Session } from '../../zookeeper/session';
import { type Contender, UNWATCHABLE_RETRY } from './contender';
import { holderData } from '../format/layout';
import { prepareRoot } from './root';
import { OwnedNode } from './owned-node';
import { blockersOf, countHolders, type Entry, entryPrefix, parseQueue, prefixOf, UNORDERED } from './queue-rule';
import { Wakeup } from '../../zookeeper/wakeup';

/** Every hand-over lists the folder, so it must stay small. Further callers wait their turn in memory. */
const MAX_WAITING_ENTRIES = 1000;
const MAX_RECENT_FOLDERS = 1000;

const PROCESS_ID = randomBytes(8).toString('hex');
let ticketCount = 0;

interface Ticket {
  readonly contender: Contender;
  /** Unique, so that the entry is recognised even if the reply to its create is lost. */
  readonly prefix: string;
  readonly data: string;
  node?: OwnedNode;
  /** A create has gone out whose outcome is not known yet. */
  isUnsettled: boolean;
  outcome?: 'admitted' | { error: unknown };
}

export interface QueueOwner {
  /** Spares the create of a folder that was there a moment ago. Only a hint. */
  readonly recentFolders: Set<string>;
  onIdle(): void;
}

/**
 * This session's part in the queue of one lock. One loop serves all of its callers: it creates their entries, lists
 * the folder once for them all, and watches only for the first of them, as the others cannot hold before it does.
 *
 * The folder is a container, which the server removes when it is empty. We never delete it: by the time that delete
 * arrived, the path could be someone's plain lock.
 */
export class OrderedQueue {
  private readonly tickets = new Set<Ticket>();
  private readonly wakeup = new Wakeup();
  private readonly ownEntries = new Set<string>();
  private readonly watched = new Map<string, () => void>();
  private readonly overdue = new Set<Ticket>();
  /** The folder's sequence counter is used up. More entries would only keep it from being removed. */
  private isExhausted = false;
  private isServing = false;

  constructor(
    private readonly session: Session,
    private readonly root: string,
    private readonly path: string,
    private readonly owner: QueueOwner,
  ) {}

  /** Resolves with the entry once it holds, or with `undefined` if the attempt was abandoned and has left none. */
  async enter(contender: Contender): Promise<OwnedNode | undefined> {
    const prefix = entryPrefix(`${PROCESS_ID}.${(ticketCount++).toString(36)}`, contender.mode);
    const ticket: Ticket = { contender, prefix, data: holderData(), isUnsettled: false };
    this.tickets.add(ticket);
    if (contender.room.hasOverdue) this.overdue.add(ticket);
    contender.wakeup.reset();
    if (this.isServing) this.wakeup.ring();
    else void this.serve();

    while (!ticket.outcome && (!contender.abandoned || ticket.isUnsettled)) {
      await contender.wakeup.sleep();
      if (ticket.outcome || !contender.room.hasOverdue) continue;
      this.overdue.add(ticket);
      this.wakeup.ring();
    }
    if (ticket.outcome === 'admitted') return ticket.node;
    this.settle(ticket, ticket.outcome);
    if (this.tickets.size === 0) this.wakeup.ring();
    await ticket.node?.remove();
    if (ticket.outcome) throw ticket.outcome.error;
    return undefined;
  }

  private async serve(): Promise<void> {
    this.isServing = true;
    while (this.tickets.size > 0) {
      try {
        const patience = await this.advance();
        if (patience > 0 && this.tickets.size > 0) await this.wakeup.sleep(patience);
      } catch (error) {
        for (const ticket of this.tickets) this.settle(ticket, { error });
      }
    }
    for (const [path, watcher] of this.watched) this.session.unwatch(path, watcher);
    this.watched.clear();
    this.isServing = false;
    this.retireIfIdle();
  }

  /** One round of create, list and admit. Resolves with how long to sleep if nothing happens. */
  private async advance(): Promise<number> {
    const { session, path } = this;
    const { recentFolders } = this.owner;
    const askedAt = monotonicNow();
    this.wakeup.reset();
    const front: Ticket[] = [];
    for (const ticket of this.tickets) if (front.push(ticket) === MAX_WAITING_ENTRIES) break;

    this.isExhausted &&= this.watched.has(path);
    const hasFolder = recentFolders.has(path);
    // Without a folder, one create is enough to learn whether a plain lock is in the way.
    const entering = front.filter(({ node }) => !node).slice(0, this.isExhausted ? 0 : hasFolder ? Infinity : 1);
    const [, creates, listing] = await Promise.all([
      // In one batch with the entry: a container that never had a child is never removed.
      entering.length > 0 && !hasFolder ? this.createFolder() : undefined,
      Promise.all(entering.map((ticket) => this.createEntry(ticket))),
      session.persist(['children', path]),
    ]);
    const queue = parseQueue(expectOk(listing, path, Code.NoNode).children ?? []);
    const { firstWaiting, hasWrapped } = this.admit(front, queue);

    if (recentFolders.size >= MAX_RECENT_FOLDERS) recentFolders.clear();
    if (queue.length > 0) recentFolders.add(path);
    else recentFolders.delete(path);

    for (const reply of creates) expectOk(reply, path, Code.ConnectionLoss, Code.NoNode, Code.NoChildrenForEphemerals);
    if (creates.some(({ code }) => code === Code.NoChildrenForEphemerals)) return this.awaitPlainHolder(askedAt);
    if (hasWrapped) {
      session.warn(`The sequence counter of ${path} is used up. Callers wait until the empty folder is removed.`);
      this.isExhausted = (await this.watch(path)).code === Code.Ok;
    }
    const lacksEntries = front.some((ticket) => !ticket.node && this.tickets.has(ticket));
    if (!this.isExhausted && (lacksEntries || firstWaiting === undefined)) return 0;
    this.reportBlocked(askedAt);
    return firstWaiting === undefined ? Infinity : this.awaitBlockers(blockersOf(queue, firstWaiting));
  }

  /** Matches the tickets with the listing and lets in those that hold. */
  private admit(tickets: Ticket[], queue: Entry[]): { firstWaiting?: number; hasWrapped: boolean } {
    const places = new Map(queue.map(({ node }, place) => [prefixOf(node), place]));
    const holders = countHolders(queue);
    let firstWaiting: number | undefined;
    let hasWrapped = false;
    for (const ticket of tickets) {
      if (!this.tickets.has(ticket)) continue;
      const place = places.get(ticket.prefix) ?? -1;
      const entry = queue[place];
      if (entry) this.adopt(ticket, `${this.path}/${entry.node}`);
      if (!entry || entry.sequence === UNORDERED) {
        // Not created, deleted by hand, or without a place in the order: it must enter again.
        hasWrapped ||= entry !== undefined;
        void ticket.node?.remove();
        ticket.node = undefined;
      } else if (place < holders) this.settle(ticket, 'admitted');
      else firstWaiting = Math.min(firstWaiting ?? place, place);
    }
    return { firstWaiting, hasWrapped };
  }

  private async createFolder(): Promise<void> {
    const { session, path } = this;
    const [reply] = await Promise.all([session.send(['create', path, '', NodeKind.Container]), protect(session, path)]);
    expectOk(reply, path, Code.NodeExists, Code.NoNode, Code.ConnectionLoss);
    if (reply.code === Code.NoNode) await prepareRoot(session, this.root);
  }

  private async createEntry(ticket: Ticket): Promise<Reply> {
    ticket.isUnsettled = true;
    const prefix = `${this.path}/${ticket.prefix}`;
    const reply = await this.session.send(['create', prefix, ticket.data, NodeKind.EphemeralSequential]);
    if (reply.path) this.adopt(ticket, reply.path);
    else if (reply.code !== Code.ConnectionLoss) this.markSettled(ticket);
    return reply;
  }

  private adopt(ticket: Ticket, path: string): void {
    if (ticket.node) return;
    const { session, root } = this;
    ticket.node = new OwnedNode({
      session,
      root,
      path,
      data: ticket.data,
      isQueueEntry: true,
      createdAt: monotonicNow(),
    });
    this.ownEntries.add(path);
    ticket.node.onGone = () => {
      this.ownEntries.delete(path);
      if (this.isServing) this.wakeup.ring();
      this.retireIfIdle();
    };
    this.markSettled(ticket);
    // An error ended the ticket while its create was under way.
    if (!this.tickets.has(ticket)) void ticket.node.remove();
  }

  private markSettled(ticket: Ticket): void {
    ticket.isUnsettled = false;
    if (ticket.contender.abandoned) ticket.contender.wakeup.ring();
  }

  private settle(ticket: Ticket, outcome: Ticket['outcome']): void {
    ticket.outcome = outcome;
    this.tickets.delete(ticket);
    this.overdue.delete(ticket);
    ticket.contender.wakeup.ring();
  }

  private reportBlocked(askedAt: number): void {
    for (const ticket of this.overdue) {
      const { room } = ticket.contender;
      room.timeOutOverdue(askedAt);
      if (!room.hasOverdue) this.overdue.delete(ticket);
    }
  }

  private async awaitPlainHolder(askedAt: number): Promise<number> {
    const { code, stat } = await this.watch(this.path);
    if (code === Code.NoNode || stat?.owner === 'none') return 0;
    this.reportBlocked(askedAt);
    return code === Code.NoAuth ? UNWATCHABLE_RETRY : Infinity;
  }

  private async awaitBlockers(blockers: Entry[]): Promise<number> {
    const paths = blockers.map(({ node }) => `${this.path}/${node}`);
    const unwatched = paths.filter((path) => !this.ownEntries.has(path) && !this.watched.has(path));
    const replies = await Promise.all(unwatched.map((path) => this.watch(path)));
    if (replies.some(({ code }) => code === Code.NoNode)) return 0;
    return replies.some(({ code }) => code === Code.NoAuth) ? UNWATCHABLE_RETRY : Infinity;
  }

  private async watch(path: string): Promise<Reply> {
    const watcher =
      this.watched.get(path) ??
      ((): void => {
        this.watched.delete(path);
        this.wakeup.ring();
      });
    this.watched.set(path, watcher);
    this.session.watch(path, watcher);
    const reply = await this.session.persist(['get', path, true]);
    if (reply.code !== Code.Ok) {
      this.watched.delete(path);
      this.session.unwatch(path, watcher);
    }
    return expectOk(reply, path, Code.NoNode, Code.NoAuth);
  }

  private retireIfIdle(): void {
    if (!this.isServing && this.ownEntries.size === 0) this.owner.onIdle();
  }
}
