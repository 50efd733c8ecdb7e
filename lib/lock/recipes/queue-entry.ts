import { randomInt } from 'node:crypto';
import { Code, isInconclusive, NodeKind } from '../../zookeeper/client';
import { monotonicNow } from '../../zookeeper/clock';
import type { Session } from '../../zookeeper/session';
import { holderData } from '../format/layout';
import { Admission, type Allowance, bytesOf } from './admission';
import type { Attempt, Win } from './attempt';
import { OwnedNode } from './owned-node';
import { entryPrefix, type Mode } from './queue-rule';

const ID_LENGTH = 10;
const SEQUENCE_LENGTH = 10;
/** Ids count up from a random start. They are short because a session's paths have a limit in bytes. */
let lastId = randomInt(2 ** 47);

/** `unsure` is from the sending of a create until it is known whether that made a node. */
type Phase = 'unapplied' | 'absent' | 'unsure' | 'standing';

/** How a caller's time in the queue ends, unless it gives up. */
export type Outcome = Win | 'no folder' | { error: unknown };

export interface LeaveListener {
  /** The entry no longer counts: its holder has released it, or it is being taken back. */
  onLeaving(name: string, node: OwnedNode): void;
}

export function entryBytes(folder: string, mode: Mode): number {
  return bytesOf(`${folder}/${entryPrefix('', mode)}`) + ID_LENGTH + SEQUENCE_LENGTH;
}

/** One caller's place in a queue: from its application for a node, through any number of creates, to its outcome. */
export class QueueEntry {
  private state: Phase = 'unapplied';
  private allowance?: Allowance;
  private prefix = '';
  private data = '';
  private node?: OwnedNode;
  private result?: Outcome;

  /** @param makesFolder Otherwise it is a plain caller, which is here only as long as there is a folder. */
  constructor(
    private readonly session: Session,
    readonly attempt: Attempt,
    readonly makesFolder: boolean,
    private readonly onAllowed: () => void,
    private readonly listener: LeaveListener,
  ) {}

  get phase(): Phase {
    return this.state;
  }

  get outcome(): Outcome | undefined {
    return this.result;
  }

  /** The name of its node within the folder, while it stands. */
  get name(): string | undefined {
    return this.node?.path.slice(this.attempt.target.path.length + 1);
  }

  /** Applies for an allowance if it has none, or none that suits its callers' rank. Returns whether it may create. */
  getReady(): boolean {
    const { target } = this.attempt;
    if (this.allowance?.isWaiting && this.allowance.isOutranked) this.forgetNode();
    if (this.state === 'unapplied') {
      const bytes = entryBytes(target.path, target.mode);
      this.allowance = Admission.of(this.session).apply(bytes, this.attempt, this.onAllowed);
      this.state = 'absent';
    }
    return this.state === 'absent' && !this.allowance!.isWaiting;
  }

  /** It will not create yet, and must not keep other locks' requests waiting meanwhile. */
  standBy(): void {
    this.allowance?.endRequest();
  }

  async create(): Promise<Code> {
    const { path, mode } = this.attempt.target;
    // Unique to this one create, so that the node is recognised even if the reply is lost.
    this.prefix = entryPrefix((++lastId).toString(36), mode);
    this.data = holderData();
    this.state = 'unsure';
    this.allowance!.beginRequest();
    const reply = await this.session.send([
      'create',
      `${path}/${this.prefix}`,
      this.data,
      NodeKind.EphemeralSequential,
    ]);
    this.allowance!.endRequest();
    if (!isInconclusive(reply.code)) this.learn(reply.path);
    return reply.code;
  }

  /** Settles a create whose reply said nothing, by a listing that was made after it. */
  findIn(names: readonly string[]): void {
    const name = names.find((each) => each.startsWith(this.prefix));
    this.learn(name && `${this.attempt.target.path}/${name}`);
  }

  admit(stat: Win['stat']): void {
    this.finish({ node: this.node!, stat });
  }

  finish(outcome: Outcome): void {
    this.result ??= outcome;
    this.attempt.wakeup.ring();
  }

  /** Takes back its node or its application, after which it may start anew. Resolves once no node is left. */
  async withdraw(): Promise<void> {
    const { node } = this;
    this.forgetNode();
    await node?.remove();
  }

  private forgetNode(): void {
    // A node ends its allowance itself, once it is gone.
    if (!this.node) this.allowance?.end();
    this.allowance = undefined;
    this.node = undefined;
    this.state = 'unapplied';
  }

  private learn(path: string | undefined): void {
    this.state = path ? 'standing' : 'absent';
    if (this.attempt.isAbandoned || this.result) this.attempt.wakeup.ring();
    if (!path) return;
    const { session, data } = this;
    const { root, path: folder } = this.attempt.target;
    const beforeRemoval = (): void => this.listener.onLeaving(path.slice(folder.length + 1), node);
    const facts = { session, root, path, data, beforeRemoval, allowance: this.allowance!, createdAt: monotonicNow() };
    const node = new OwnedNode({ ...facts, isQueueEntry: true });
    this.node = node;
  }
}
