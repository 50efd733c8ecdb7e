import { expect, it } from 'vitest';
import { LeaseProof } from '../../lib/zookeeper/child/lease-proof';

const TIMEOUT = 10_000;
const INTERVAL = TIMEOUT / 15;

/** Runs a client, a follower and a leader, with stalls on every path. Returns by how much the lease overshot at worst. */
function simulate(seed: number) {
  const random = () => (seed = (seed * 48_271) % (2 ** 31 - 1)) / 2 ** 31;
  const lag = () => (random() < 0.03 ? random() * TIMEOUT : random() * 20);
  const agenda: { at: number; run: () => void }[] = [];
  let now = 0;
  const at = (time: number, run: () => void) =>
    agenda.splice(agenda.findLastIndex((event) => event.at <= time) + 1, 0, { at: time, run });
  const orderedPath = () => {
    let last = 0;
    return (deliver: () => void) => at((last = Math.max(last, now + lag())), deliver);
  };
  const [toFollower, toLeader, fromLeader, toClient] = [orderedPath(), orderedPath(), orderedPath(), orderedPath()];

  const proof = new LeaseProof(0, TIMEOUT);
  let isTouched = false;
  let leaderHeardAt = 0;
  let overshoot = -Infinity;
  const answerPing = () => {
    if (isTouched) toLeader(() => (leaderHeardAt = now));
    isTouched = false;
  };
  const sendHeartbeat = () => {
    const sentAt = now;
    const onReply = () => {
      proof.add({ sentAt, answeredAt: now });
      // The follower may die at this moment, with all that it has not passed on.
      overshoot = Math.max(overshoot, proof.until - (leaderHeardAt + TIMEOUT));
    };
    toFollower(() => {
      isTouched = true;
      toLeader(() => fromLeader(() => toClient(onReply)));
    });
  };
  const pingInterval = [100, 1000, TIMEOUT / 4][seed % 3]!;
  for (let time = random() * pingInterval; time < 9 * TIMEOUT; time += pingInterval)
    at(time, () => fromLeader(answerPing));
  for (let time = 0; time < 6 * TIMEOUT; time += random() * INTERVAL + lag()) at(time, sendHeartbeat);
  for (let event; (event = agenda.shift()); event.run()) now = event.at;
  return overshoot;
}

it('ends before the leader can expire the session, wherever messages stall', () => {
  const worst = Math.max(...Array.from({ length: 100 }, (_, index) => simulate(1_000_003 * (index + 1))));
  expect(worst).toBeLessThanOrEqual(-TIMEOUT / 12 + 1e-6);
  // The runs come close, so they would show a proof that claims more.
  expect(worst).toBeGreaterThan(-TIMEOUT / 10);
});

it.each([
  { roundTrip: 1, pause: TIMEOUT / 2 },
  { roundTrip: 50, pause: TIMEOUT / 2 },
  { roundTrip: TIMEOUT / 7, pause: 0 },
])('lasts through a pause of $pause ms at the worst moment, with round trips of $roundTrip ms', (link) => {
  const proof = new LeaseProof(0, TIMEOUT);
  for (let beat = 0; beat < 40; beat++) {
    const sentAt = beat * INTERVAL + (beat >= 20 ? link.pause : 0);
    const answeredAt = sentAt + link.roundTrip;
    expect(proof.until).toBeGreaterThan(answeredAt);
    proof.add({ sentAt, answeredAt });
  }
});
