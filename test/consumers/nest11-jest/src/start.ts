import type { INestApplication, Type } from '@nestjs/common';
import { Test } from '@nestjs/testing';

const started: INestApplication[] = [];

afterEach(() => Promise.all(started.splice(0).map((app) => app.close())));

export async function start(...imports: Type[]) {
  const app = (await Test.createTestingModule({ imports }).compile()).createNestApplication({ logger: false });
  started.push(app);
  await app.listen(0, '127.0.0.1');
  const get = async (path: string) => {
    const response = await fetch(`${await app.getUrl()}/${path}`);
    return { status: response.status, body: await response.json() };
  };
  return { app, get };
}
