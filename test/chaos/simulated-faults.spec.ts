import { type Lock, type LockOptions, LockTimeoutError, LockUnavailableError } from 'nestjs-zookeeper-lock';
import { expect, it } from 'vitest';
import { Admission } from '../../dist/lock/recipes/admission';
import { sleep, startSimulation } from '../support/simulation';

const NAMES = ['a', 'b', 'c'];
const KINDS: LockOptions[] = [{}, {}, {}, { fair: true }, { shared: true }, { permits: 2 }];
const SEEDS = Array.from({ length: Number(process.env.SIMULATIONS ?? 6) }, (_, index) => index + 1);

function randomFrom(seed: number) {
  let state = seed * 7919;
  const below = (limit: number) => Math.floor(((state = (state * 48_271) % 0x7fff_ffff) / 0x7fff_ffff) * limit);
  return { below, pick: <T>(items: readonly T[]) => items[below(items.length)]! };
}

it.each(SEEDS)('excludes, raises tokens and leaves nothing, under cuts and throttling (seed %i)', async (seed) => {
  const { below, pick } = randomFrom(seed);
  const { replica, run, wait, children, byHand } = startSimulation();
  const replicas = [await replica(2), await replica(4), await replica(10), await replica(30)];
  const holders = new Map(NAMES.map((name) => [name, new Set<LockOptions>()]));
  const newestToken = new Map(NAMES.map((name) => [name, 0n]));
  const problems: unknown[] = [];
  const start = Date.now();
  let grants = 0;
  let isOver = false;

  // The server's view of each delete: nobody may remove a node of another session's.
  for (const { link } of replicas) {
    link.throttles = () => !isOver && seed % 2 === 0 && below(20) === 0;
    link.beforeApply = ([operation, path]) => {
      const owner = operation === 'delete' && byHand(['get', path, false]).stat?.ownerId;
      if (owner && owner !== '0' && owner !== link.id) problems.push(`deleted ${path}`);
    };
  }

  async function hold(lock: Lock, names: string[], kind: LockOptions) {
    const isExclusive = !kind.shared && !kind.permits;
    const floor = names.map((name) => newestToken.get(name)!);
    for (const name of names) {
      const all = [...holders.get(name)!.add(kind)];
      const mayShare = all.every(({ shared }) => shared) || (all.length <= 2 && all.every(({ permits }) => permits));
      if (all.length > 1 && !mayShare) problems.push({ name, all, at: Date.now() });
    }
    if (below(3) > 0) {
      const token = await lock.fencingToken();
      if (isExclusive && floor.some((earlier) => token <= earlier)) problems.push({ names, token, floor });
      for (const name of names) if (token > newestToken.get(name)!) newestToken.set(name, token);
    }
    if (below(2)) await sleep(below(below(10) ? 10 : 150));
    for (const name of names) holders.get(name)!.delete(kind);
    grants++;
  }

  async function caller({ locks }: (typeof replicas)[number]) {
    while (!isOver) {
      const names = [...new Set([pick(NAMES), ...(below(3) ? [] : [pick(NAMES), pick(NAMES)])])];
      // In phases, so that folders come and go.
      const phase = Math.floor((Date.now() - start) / 3000) % 3;
      const kind = { ...(phase === 0 ? pick(KINDS) : {}), waitTimeout: pick([0, 20, 300, Infinity, Infinity]) };
      await locks
        .withLock(names, (lock) => hold(lock, names, kind), kind)
        .catch(
          (error) => error instanceof LockTimeoutError || error instanceof LockUnavailableError || problems.push(error),
        );
      await sleep(phase === 2 ? 1500 + below(2000) : 1 + below(100));
    }
  }

  async function saboteur() {
    while (!isOver) {
      const { link } = pick(replicas);
      await sleep(below(400));
      link.cut();
      await sleep(below(60));
      link.connect();
    }
  }

  const work = Promise.all([saboteur(), ...replicas.flatMap((each) => [caller(each), caller(each), caller(each)])]);
  await wait(15_000);
  isOver = true;
  await run(work);
  await wait(5000);
  expect(problems).toEqual([]);
  expect(grants).toBeGreaterThan(100);
  expect(children('/locks')).toEqual([]);
  for (const { locks } of replicas) {
    const { session } = (locks as any).runtime.locker.connection;
    expect([Admission.of(session), session.watchers.size]).toMatchObject([{ bytes: 0, requests: 0 }, 0]);
  }
});
