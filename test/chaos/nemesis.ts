import { setTimeout as delay } from 'node:timers/promises';
import { LINK_FAULTS } from './faults/link';
import { LARGE_BURSTS, LOAD_FAULTS } from './faults/load';
import { pauseWriter, PROCESS_FAULTS } from './faults/processes';
import { durationIn, type Fault, isSoon, type Scene } from './faults/scene';
import { awaitServers, ENSEMBLE_FAULTS } from './faults/servers';
import { Zone } from './faults/zone';
import { ENSEMBLE, type Recorder } from './history';
import type { Random } from './random';
import type { Replica } from './replica';

const FAULTS = {
  ...PROCESS_FAULTS,
  ...LINK_FAULTS,
  ...LOAD_FAULTS,
  'pause a writer until it is overtaken': pauseWriter,
};
type FaultName = keyof typeof FAULTS;
const namesOf = (faults: Partial<Record<FaultName, Fault>>) => Object.keys(faults) as FaultName[];

/** One fault, or two that overlap, for one replica. */
type Card = [first: FaultName, second?: FaultName];

/** A round has each fault alone, and for each line here a pair: one fault from the left, and then one from the right. */
const PAIRINGS: [FaultName[], FaultName[]][] = [
  [namesOf(LARGE_BURSTS), ['kill the application', 'pause both', 'expire the session behind a cut']],
  [namesOf(LARGE_BURSTS), ['kill the application', 'kill both', 'expire the session in a black hole']],
  [namesOf(LOAD_FAULTS), namesOf(LINK_FAULTS)],
  [['overload'], ['slow the link', 'throttle requests']],
  [
    ['throttle requests', 'slow the link'],
    ['cut the link', 'drop replies to create', 'drop replies to delete'],
  ],
  ...Array.from({ length: 6 }, (): [FaultName[], FaultName[]][] => [
    [namesOf(PROCESS_FAULTS), namesOf(LINK_FAULTS)],
    [namesOf(LINK_FAULTS), namesOf(PROCESS_FAULTS)],
  ]).flat(),
];
/** The released build fails under these, and in a zone's outage. */
const TOO_MUCH_FOR_THE_RELEASE: FaultName[] = [...namesOf(LOAD_FAULTS), 'throttle requests'];

const AIMING_PATIENCE = 1000;
const ROUTINES_TO_AIM_AT = 3;
const ROUTINES_TO_LINGER_IN = [
  'hot',
  'hand-over',
  'plain',
  'long',
  'fair',
  'reader',
  'writer',
  'permit',
  'a and b',
  'x, y and z',
  'mixed plain',
];

/** Plays rounds, each of which has every kind of fault. */
export class Nemesis {
  /** Faults that have been healed. */
  faults = 0;

  constructor(
    private readonly scene: Scene,
    private readonly replicas: Replica[],
    private readonly recorder: Recorder,
  ) {}

  /** Spares one replica, so that somebody is there to take what the others lose. Resolves with every fault healed. */
  async playRound(): Promise<void> {
    const { random, ensemble } = this.scene;
    const victims = random.shuffle(this.replicas).slice(1);
    await this.loseZone(victims.filter(({ setup }) => !setup.isReleased));
    const hand = random.shuffle(makeDeck(random)).map((card) => ({ card, scene: fork(this.scene) }));
    await this.allHealed([
      this.strikeEnsemble(fork(this.scene)),
      ...victims.map(async (victim) => {
        for (let index; (index = hand.findIndex(({ card }) => canBear(victim, card))) >= 0;) {
          const { card, scene } = hand.splice(index, 1)[0]!;
          await this.play(card, scene, victim);
        }
      }),
    ]);
    await awaitServers(ensemble);
  }

  private async loseZone(victims: Replica[]): Promise<void> {
    const zone = await Zone.aroundFollower(fork(this.scene));
    for (const victim of victims) zone.confine(victim);
    await Promise.all(victims.map((victim) => aim(fork(this.scene), victim)));
    await this.allHealed([
      zone.untilDeath().then(() => this.strike('kill a follower', ENSEMBLE, () => zone.killServer())),
      ...victims.map(async (victim) => {
        const [name, fault] = zone.drawFault();
        await this.strike(name, victim.letter, () => fault(fork(this.scene), victim));
        await victim.controls.call('moveOn');
      }),
    ]);
  }

  private async strikeEnsemble(scene: Scene): Promise<void> {
    for (const [name, fault] of scene.random.shuffle(Object.entries(ENSEMBLE_FAULTS))) {
      await awaitServers(scene.ensemble);
      await delay(durationIn(scene, [[0.5, 3]]));
      await this.strike(name, ENSEMBLE, () => fault(scene));
    }
  }

  private async play([first, second]: Card, scene: Scene, victim: Replica): Promise<void> {
    const inflict = (name: FaultName) => this.strike(name, victim.letter, () => FAULTS[name](fork(scene), victim));
    await aim(scene, victim);
    const offset = durationIn(scene, [[0, 0.3]]);
    const follow = async (name: FaultName) => {
      if (first in LARGE_BURSTS) await victim.controls.call('awaitHeightOfBurst');
      else await delay(offset);
      await inflict(name);
    };
    await this.allHealed([inflict(first), ...(second ? [follow(second)] : [])]);
    await victim.controls.call('moveOn');
  }

  /** A fault that fails must not leave the others unhealed. */
  private async allHealed(strikes: Promise<void>[]): Promise<void> {
    const { failure } = this.scene;
    await Promise.all(strikes.map((strike) => strike.catch((error) => failure.abort(error))));
    failure.signal.throwIfAborted();
  }

  private async strike(fault: string, target: string, inflict: () => Promise<void>): Promise<void> {
    this.recorder.record({ type: 'fault', fault, target });
    await inflict();
    this.recorder.record({ type: 'healed', fault, target });
    this.faults++;
  }
}

/** Keeps the victim inside a section until it is told to move on: left to chance, it would mostly hold nothing. */
async function aim({ random }: Scene, { controls }: Replica): Promise<void> {
  await controls.call('linger', random.shuffle(ROUTINES_TO_LINGER_IN).slice(0, ROUTINES_TO_AIM_AT));
  // Other victims may be lingering in those locks, or the servers may be down.
  await isSoon(() => controls.call('lingeringIn'), AIMING_PATIENCE);
}

function canBear({ setup }: Replica, [first, second]: Card): boolean {
  return !setup.isReleased || !TOO_MUCH_FOR_THE_RELEASE.some((name) => name === first || name === second);
}

function fork(scene: Scene): Scene {
  return { ...scene, random: scene.random.fork() };
}

function makeDeck(random: Random): Card[] {
  return [
    ...namesOf(FAULTS).map((name): Card => [name]),
    ...PAIRINGS.map(([firsts, seconds]): Card => [random.pick(firsts), random.pick(seconds)]),
  ];
}
