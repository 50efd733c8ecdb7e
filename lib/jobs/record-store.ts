import { type Call, nameOf } from '../lock/call';
import { ticksPath } from '../lock/format/layout';
import { Code, expectOk, NodeKind, type Request } from '../zookeeper/client';
import { createFolder, protect } from '../zookeeper/folders';
import { type Channel, get } from './channel';
import { History } from './history';
import { type JobRecord, jobRecordPath, parseJobRecord, parseSharedRecord, sharedRecordPath } from './tick-record';
import type { Timetable } from './timetable';

const MAX_SHOWN_NAME = 1000;

/** A history, with the versions of the nodes that it came from. A node that is missing has none. */
export interface Reading {
  readonly history: History;
  version?: number;
  readonly sharedVersion?: number;
}

/** Reads and writes the records of one job. */
export class RecordStore {
  readonly path: string;
  private readonly sharedPath?: string;

  /** @param isShared Whether a replica of the first release could be running the same job. */
  constructor(
    readonly job: string,
    readonly call: Call,
    isShared: boolean,
  ) {
    this.path = jobRecordPath(call.root, call.names, job);
    if (isShared) this.sharedPath = sharedRecordPath(call.root, call.names[0]!, job);
  }

  async read(channel: Channel, timetable: Timetable, watch = false): Promise<Reading> {
    const { path, sharedPath } = this;
    const [own, shared] = await Promise.all([
      get(channel, path, watch),
      sharedPath ? get(channel, sharedPath) : undefined,
    ]);
    const record = own.stat ? parseJobRecord(path, own.data) : this.newRecord(timetable);
    const history = new History(record, shared && parseSharedRecord(sharedPath!, shared.data), timetable);
    return { history, version: own.stat?.version, sharedVersion: shared?.stat?.version };
  }

  /** Resolves with `false` if the record has changed since it was read, be it by this write with its reply lost. */
  async write(channel: Channel, reading: Reading): Promise<boolean> {
    const isStored = await this.put(channel, this.path, reading.history.record, reading.version);
    if (isStored) reading.version = (reading.version ?? -1) + 1;
    return isStored;
  }

  async writeShared(channel: Channel, { history, sharedVersion }: Reading): Promise<boolean> {
    return !this.sharedPath || this.put(channel, this.sharedPath, history.shared!, sharedVersion);
  }

  private async put(channel: Channel, path: string, record: object, version?: number): Promise<boolean> {
    const data = JSON.stringify(record);
    // The version keeps a holder that was frozen from overwriting its successor's record.
    const request: Request =
      version === undefined ? ['create', path, data, NodeKind.Persistent] : ['set', path, data, version];
    // Also at each later write, as a replica may have died between creating the node and restricting it.
    // A failure to restrict it must not cost a tick that has been claimed.
    const restrict = (): Promise<void> => protect(channel.session, path).catch(() => {});
    const [reply] = await Promise.all([channel.ask(request), version !== undefined && restrict()]);
    if (version === undefined) await restrict();
    const { code } = expectOk(reply, path, Code.BadVersion, Code.NodeExists, Code.NoNode);
    if (code === Code.NoNode) await createFolder(channel.session, ticksPath(this.call.root));
    return code === Code.Ok;
  }

  private newRecord(timetable: Timetable): JobRecord {
    const { job, call } = this;
    const name = nameOf(call).slice(0, MAX_SHOWN_NAME);
    return { v: 1, job, name, lock: call.names[0]!, timetable: timetable.text, since: 0, ran: [], accounted: [] };
  }
}
