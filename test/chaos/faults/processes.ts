import { setTimeout as delay } from 'node:timers/promises';
import type { Part, Replica } from '../replica';
import { ROUTINES } from '../routines';
import { durationIn, type Fault, type Scene, waitUnlessFailed } from './scene';

export const BOTH: Part[] = ['application', 'child'];

export const PROCESS_FAULTS = {
  'kill the application': kill(['application']),
  'kill the child': kill(['child']),
  'kill both': kill(BOTH),
  'pause the application': pause(['application']),
  'pause the child': pause(['child']),
  'pause both': pause(BOTH),
  'block the event loop': (scene, victim) => victim.controls.call('block', durationIn(scene)),
} satisfies Record<string, Fault>;

function kill(parts: Part[]): Fault {
  return async ({ random }, victim) => {
    await victim.kill(parts);
    if (victim.isRunning) return;
    await victim.boot();
    await victim.controls.call('work', String(random.between(0, 1)));
  };
}

function pause(parts: Part[]): Fault {
  return async (scene, victim) => {
    const resume = victim.pause(parts);
    await delay(durationIn(scene));
    resume();
  };
}

/** Freezes a holder between its read and its write, which is what an unfenced counter cannot survive. */
export async function pauseWriter(scene: Scene, victim: Replica): Promise<void> {
  const { store } = scene;
  await victim.controls.call('linger', ['plain', 'fair', 'writer']);
  const title = await waitUnlessFailed(scene, `${victim.name} to hold a counter`, () =>
    victim.controls.call('lingeringIn'),
  );
  const counter = ROUTINES[title]!.names[0]!;
  const resume = victim.pause(BOTH);
  const writes = store.writesTo(counter);
  const isOvertaken = () => store.writesTo(counter) > writes;
  await waitUnlessFailed(scene, `a successor of ${victim.name} to write "${counter}"`, isOvertaken).finally(resume);
}
