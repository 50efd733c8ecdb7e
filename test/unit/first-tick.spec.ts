// Before its first tick, a replica learns ZooKeeper's time by a write. That must not cost the tick, or stall it.
import { CronJob } from 'cron';
import { expect, it } from 'vitest';
import { Code } from '../../dist/zookeeper/client';
import { YEARLY } from '../support/jobs';
import { startSimulation } from '../support/simulation';

async function start() {
  const { replica, run } = startSimulation();
  const { locks, link } = await replica();
  const outcomes: string[] = [];
  locks.events$.subscribe((event) => {
    if (event.type === 'tickSucceeded' || event.type === 'tickSkipped') outcomes.push(event.type);
  });
  async function fire() {
    await run(locks.oncePerTick('a', Object).call(new CronJob(YEARLY, Object)));
    return outcomes;
  }
  return { link, fire };
}

it.each([
  ['stays away', 'tickSkipped'],
  ['expires the session', 'tickSucceeded'],
])('settles when ZooKeeper %s as the folder of records is made', async (fault, outcome) => {
  const { link, fire } = await start();
  link.beforeApply = ([operation, path]) => {
    if (operation !== 'create' || path !== '/locks/.ticks') return;
    link.cut();
    if (fault === 'expires the session') setTimeout(() => link.listener.onEnded('the session expired'), 10);
  };
  expect(await fire()).toEqual([outcome]);
});

it('runs although it may not write to the folder of records', async () => {
  const { link, fire } = await start();
  const send = link.send.bind(link);
  link.send = async (request) =>
    request[0] === 'set' && request[1] === '/locks/.ticks' ? { code: Code.NoAuth } : send(request);
  expect(await fire()).toEqual(['tickSucceeded']);
});
