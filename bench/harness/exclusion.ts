import { type Call, Outcome } from '../job';

/** Counts the holds of one lock that began while it should have kept them out. */
export function countViolations(holds: Call[], permits: number): number {
  let violations = 0;
  let inside: Call[] = [];
  for (const hold of holds.toSorted((a, b) => a.enteredAt - b.enteredAt)) {
    inside = inside.filter((other) => other.leftAt > hold.enteredAt);
    inside.push(hold);
    if (inside.length > permits && inside.some(({ outcome }) => outcome !== Outcome.HeldAsReader)) violations++;
  }
  return violations;
}
