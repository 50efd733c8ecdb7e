import type { Provider } from '@nestjs/common';
import { ZookeeperLockModule, type ZookeeperLockModuleOptions } from 'nestjs-zookeeper-lock';
import { LockTester, ZookeeperLockTestingModule } from 'nestjs-zookeeper-lock/testing';
import { onTestFinished, vi } from 'vitest';
import { startModule } from './fixtures';

/** An application on the testing module, whose clock moves only with `pass`. */
export async function startOnFakeClock(options: ZookeeperLockModuleOptions = {}, providers: Provider[] = []) {
  vi.useFakeTimers();
  const imports = [ZookeeperLockModule.forRoot(options), ZookeeperLockTestingModule];
  const started = await startModule({ imports, providers });
  const close = async () => {
    const closing = started.app.close();
    await pass(1000);
    await closing;
  };
  onTestFinished(async () => {
    await close();
    vi.useRealTimers();
  });
  const linesOf = (level: string) => started.logs.filter((line) => line.startsWith(`${level} `));
  return { ...started, tester: started.app.get(LockTester), linesOf, close };
}

export async function pass(time: number) {
  await vi.advanceTimersByTimeAsync(time);
}

export const hang = () => new Promise<never>(() => {});
export const sleep = (time: number) => new Promise<void>((resolve) => setTimeout(resolve, time));
