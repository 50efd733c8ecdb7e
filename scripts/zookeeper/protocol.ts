// As much of ZooKeeper's wire format as the proxy needs. Every frame starts with its length in four bytes.

const OPCODES = {
  create: [1, 15],
  createContainer: [19],
  delete: [2],
  exists: [3],
  getData: [4],
  setData: [5],
  getACL: [6],
  setACL: [7],
  getChildren: [8, 12],
  sync: [9],
  ping: [11],
  multi: [14],
  auth: [100],
  setWatches: [101, 105],
  closeSession: [-11],
};

export type Operation = keyof typeof OPCODES | 'connect' | 'heartbeat' | 'other';

const NAMED_OPERATIONS = Object.keys(OPCODES) as (keyof typeof OPCODES)[];
export const OPERATIONS: Operation[] = [...NAMED_OPERATIONS, 'connect', 'heartbeat', 'other'];
export const NODE_EXISTS = -110;
const THROTTLED = -127;

const HEARTBEAT_PATH = '/nestjs-zookeeper-lock-heartbeat';

/** Reads any client frame but a connection's first: length, xid, opcode, then mostly a path. */
export function parseRequest(frame: Buffer): { xid: number; operation: Operation } {
  const xid = frame.readInt32BE(4);
  const opcode = frame.readInt32BE(8);
  const operation = NAMED_OPERATIONS.find((name) => OPCODES[name].includes(opcode)) ?? 'other';
  if (operation !== 'setData') return { xid, operation };
  const path = frame.toString('utf8', 16, 16 + frame.readInt32BE(12));
  // A chroot comes before the path.
  return { xid, operation: path.endsWith(HEARTBEAT_PATH) ? 'heartbeat' : operation };
}

/** Reads any server frame but a connection's first: length, xid, zxid, error code. */
export function parseReply(frame: Buffer): { xid: number; error: number } {
  return { xid: frame.readInt32BE(4), error: frame.readInt32BE(16) };
}

/** Whether a server may turn the request down when it is busy. */
export function isThrottlable(operation: Operation): boolean {
  return !['connect', 'ping', 'auth', 'closeSession'].includes(operation);
}

/** A request that changes nothing: `exists` of the root, with no watch. */
export function idleRequest(xid: number): Buffer {
  return frameOf([xid, OPCODES.exists[0]!, 1], Buffer.from('/\0'));
}

/** What a server that throttles would have said in place of this reply: its xid and zxid, and no result. */
export function throttledReply(reply: Buffer): Buffer {
  return frameOf([reply.readInt32BE(4), reply.readInt32BE(8), reply.readInt32BE(12), THROTTLED]);
}

function frameOf(integers: number[], tail: Buffer = Buffer.alloc(0)): Buffer {
  const head = Buffer.alloc(4 + 4 * integers.length);
  [head.length - 4 + tail.length, ...integers].forEach((integer, index) => head.writeInt32BE(integer, 4 * index));
  return Buffer.concat([head, tail]);
}

/** Returns a listener for a socket's chunks that calls `onFrame` with each whole frame. */
export function splitFrames(onFrame: (frame: Buffer, isHandshake: boolean) => void): (chunk: Buffer) => void {
  let buffered = Buffer.alloc(0);
  let frames = 0;
  return (chunk) => {
    buffered = Buffer.concat([buffered, chunk]);
    while (buffered.length >= 4) {
      const size = 4 + buffered.readUInt32BE(0);
      if (buffered.length < size) return;
      onFrame(buffered.subarray(0, size), frames++ === 0);
      buffered = buffered.subarray(size);
    }
  };
}
