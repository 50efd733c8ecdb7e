// Measures the benchmark's own link against an echo server, so that the report shows what its latencies really are.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { now } from '../clock';
import { type Figures, percentile } from '../figures';
import { Link } from '../link/link';
import type { Workload } from './workload';

const REQUEST = Buffer.alloc(200);

/** Each connection sends its next request when the last has come back. */
async function echo(port: number, connections: number, seconds: number): Promise<Figures> {
  const times: number[] = [];
  const startedAt = now();
  const keepSending = async (): Promise<void> => {
    const socket = connect({ host: '127.0.0.1', port, noDelay: true });
    await once(socket, 'connect');
    do {
      const sentAt = now();
      socket.write(REQUEST);
      await once(socket, 'data');
      times.push(now() - sentAt);
    } while (now() < startedAt + 1000 * seconds);
    socket.end();
  };
  await Promise.all(Array.from({ length: connections }, keepSending));
  const sorted = new Float64Array(times).sort();
  const responses = (1000 * times.length) / (now() - startedAt);
  return { responses, p50: percentile(sorted, 50), p99: percentile(sorted, 99) };
}

async function measureLink(latency: number, connections: number, seconds: number): Promise<Figures> {
  const server = createServer({ noDelay: true }, (socket) => socket.pipe(socket)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const link = await Link.open((server.address() as AddressInfo).port);
  link.latency = latency;
  const figures = await echo(link.port, connections, seconds);
  link.close();
  server.close();
  return figures;
}

export const LINK_CHECK: Workload = {
  name: 'link',
  title: 'An echo over the link, with no lock',
  setups: ['network'],
  columns: ['responses', 'p50', 'p99'],
  rows: [2, 10, 20].flatMap((latency) =>
    [1, 8].map((connections) => ({
      variant: `${latency} ms, ${connections} at once`,
      measure: (_arena, { seconds }) => measureLink(latency, connections, seconds / 2),
    })),
  ),
  isRehearsed: true,
  hasOneRound: true,
};
