import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';

const ACCEPTED = [
  `@DistributedLock((id) => id) async generic<V>(id: string, value: V) { return [id, value]; }`,
  `@DistributedLock(['a', 1, 2n]) observable() { return of(1); }`,
  `@DistributedLock((id: number) => id) async integer(id: number) {}`,
  `@DistributedLock((id: bigint) => [id]) async big(id: bigint, more: string) {}`,
  `@DistributedLock((id: string | number) => id) async narrower(id: string) {}`,
  `@DistributedLock((id) => id ?? 'all') async unannotatedOptional(id?: string) {}`,
  `@DistributedLock((id?: string) => id ?? 'all') async optional(id?: string) {}`,
  `@DistributedLock((id = 'all') => id) async defaulted(id = 'all') {}`,
  `@DistributedLock((_, order: Order) => order.id) async second(user: number, order: Order) {}`,
  `@DistributedLock(({ id }) => id) async destructured(order: Order) {}`,
  `@DistributedLock((...ids: string[]) => ids) async rest(...ids: string[]) {}`,
  `@DistributedLock((...args) => args[0]) async anyRest(id: string, count: number) {}`,
  `@DistributedLock((id: string) => id) async restAfter(id: string, ...more: number[]) {}`,
  `@DistributedLock(() => 'a') async ignored(id?: string) {}`,
  `@DistributedLock((order: Order) => order.id) async ofClassParameter(order: T) {}`,
  `@DistributedLock((order: Order) => order.id) async ofOwnParameter<O extends Order>(order: O) { return order; }`,
  `@DistributedLock(function (this: Example<Order>, id: string) { return id; }) async usesThis(id: string) {}`,
  `@DistributedLock('a') async declaresThis(this: Example<T>) {}`,
  `overloaded(id: string): Promise<1>; overloaded(id: string, more: 2): Promise<2>;
   @DistributedLock((id: string) => id) async overloaded(id: string, more?: 2) { return more ?? 1; }`,
  `@DistributedLock('a') either(id: string): Promise<number> | Observable<number> { return of(1); }`,
  `@(DistributedLock((id: string) => id) satisfies AsyncMethodDecorator as AsyncMethodDecorator) async named(id: string) {}`,
  `@DistributedLock((id: string) => lockName\`order:\${id}\`, { signal: (_, signal) => signal }) async tagged(id: string) {}`,
];

const REFUSED = [
  `@DistributedLock('a') synchronous(): number { return 1; }`,
  `@DistributedLock('a') *generator() {}`,
  `@DistributedLock('a') async *asyncGenerator() {}`,
  `@DistributedLock((id: string) => id) async otherType(id: number) {}`,
  `@DistributedLock((id: string) => id) async wrongPosition(order: Order, id: string) {}`,
  `@DistributedLock((_, id: string) => id) async wrongSecond(id: string, order: Order) {}`,
  `@DistributedLock((order: { orderId: string }) => order.orderId) async missingField(order: Order) {}`,
  `@DistributedLock((id: string, item: string) => id + item) async tooFew(id: string) {}`,
  `@DistributedLock((order: Order) => order) async objectAsName(order: Order) {}`,
  `@DistributedLock((order: Order) => lockName\`order:\${order}\`) async objectAsPart(order: Order) {}`,
];

it('compiles a lock only on an asynchronous method whose parameters suit the name function', () => {
  const members = [...ACCEPTED, ...REFUSED].map((member) => member.replaceAll('\n', ''));
  const opening = [
    `import { type AsyncMethodDecorator, DistributedLock, lockName } from 'nestjs-zookeeper-lock';`,
    `import { Observable, of } from 'rxjs';`,
    `interface Order { id: string }`,
    `export class Example<T extends Order> {`,
  ];
  const lines = [opening.join(' '), ...members, '}'];
  mkdirSync('.cache', { recursive: true });
  writeFileSync('.cache/decorated.ts', lines.join('\n'));
  writeFileSync('.cache/decorated.json', '{ "extends": "../tsconfig.json", "include": ["decorated.ts"] }');
  const { stdout } = spawnSync('npx', ['tsc', '-p', '.cache/decorated.json'], { encoding: 'utf8' });
  const failing = [...stdout.matchAll(/decorated\.ts\((\d+)/g)].map(([, line]) => lines[Number(line) - 1]);
  expect([...new Set(failing)], stdout).toEqual(REFUSED);
});
