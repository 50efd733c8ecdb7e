import { ENSEMBLE_FAULTS, REPLICA_FAULTS, type Scene } from './faults';
import type { Recorder } from './history';
import type { Random } from './random';
import type { Replica } from './replica';

const ROUNDS_PER_ENSEMBLE_FAULT = 3;

/** Deals faults from shuffled decks, so that each kind comes once before any comes again. */
export class Nemesis {
  private rounds = 0;
  private readonly unseen = new Set([...Object.keys(REPLICA_FAULTS), ...Object.keys(ENSEMBLE_FAULTS)]);
  private readonly replicaDeck: Iterator<string, never>;
  private readonly ensembleDeck: Iterator<string, never>;

  constructor(
    private readonly scene: Scene,
    private readonly replicas: Replica[],
    private readonly recorder: Recorder,
  ) {
    this.replicaDeck = deal(Object.keys(REPLICA_FAULTS), scene.random.fork());
    this.ensembleDeck = deal(Object.keys(ENSEMBLE_FAULTS), scene.random.fork());
  }

  get hasDealtEveryKind(): boolean {
    return this.unseen.size === 0;
  }

  /** Strikes all replicas but one or two at once, and at times the ensemble too. Resolves with the faults, healed. */
  async playRound(): Promise<string[]> {
    const { random } = this.scene;
    const victims = random.shuffle(this.replicas).slice(random.pick([1, 1, 2]));
    const strikes = victims.map((victim) => {
      const fault = this.replicaDeck.next().value;
      return this.strike(fault, victim.name, (scene) => REPLICA_FAULTS[fault]!(scene, victim));
    });
    if (++this.rounds % ROUNDS_PER_ENSEMBLE_FAULT === 0) {
      const fault = this.ensembleDeck.next().value;
      strikes.push(this.strike(fault, 'ensemble', ENSEMBLE_FAULTS[fault]!));
    }
    // A fault that fails must not leave the others unhealed.
    await Promise.allSettled(strikes);
    return Promise.all(strikes);
  }

  private async strike(fault: string, target: string, inflict: (scene: Scene) => Promise<void>): Promise<string> {
    this.recorder.record({ type: 'fault', fault, target });
    await inflict({ ...this.scene, random: this.scene.random.fork() });
    this.recorder.record({ type: 'healed', fault, target });
    this.unseen.delete(fault);
    return `${fault} (${target})`;
  }
}

function* deal(cards: string[], random: Random): Generator<string, never> {
  for (;;) yield* random.shuffle(cards);
}
