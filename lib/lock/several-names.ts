import { type Grant, releaseAll } from './local/grant';

/** One name's wait, which has begun. */
export interface Wait {
  readonly granted: Promise<Grant>;
  cancel(): void;
}

export interface NameTaker {
  /** Whether the name is sure to take a wait, so that later names must not be asked for beside it. */
  isBusy(name: string): boolean;
  /** @param onBlocked To be called if the name turns out not to be free. */
  take(name: string, holdsOthers: boolean, onBlocked?: () => void): Wait;
}

/**
 * Takes all the names or none. Free ones are taken together, in one round trip. No call ever waits for a name while it
 * holds a later one, in the order that all processes share, so no two calls can deadlock.
 */
export async function takeSeveral(names: readonly string[], taker: NameTaker): Promise<Grant[]> {
  const grants: Grant[] = [];
  // Narrower after a setback, or a call whose every name is busy would try the rest each time, in quadratic work.
  for (let width = names.length; grants.length < names.length;) {
    const next = names.slice(grants.length, grants.length + width);
    const firstBusy = next.findIndex((name) => taker.isBusy(name));
    const together = firstBusy < 0 ? next : next.slice(0, Math.max(firstBusy, 1));
    try {
      const taken = await takeUpToFirstBlocked(together, grants.length > 0, taker);
      grants.push(...taken);
      if (firstBusy < 0 || taken.length < together.length) width = 2 * taken.length;
    } catch (error) {
      await releaseAll(grants);
      throw error;
    }
  }
  return grants;
}

/** Asks for all at once. If one is blocked, gives up those after it, and waits for that one. */
async function takeUpToFirstBlocked(
  names: readonly string[],
  holdsOthers: boolean,
  taker: NameTaker,
): Promise<Grant[]> {
  const grants: (Grant | undefined)[] = [];
  const releases: unknown[] = [];
  const errors: unknown[] = [];
  let wanted = names.length;
  let blocked: Wait | undefined;

  // Waits that are still undecided are left to end by themselves, so that no node of theirs outlives the call.
  const wantOnly = (count: number): void => {
    wanted = count;
    for (const grant of grants.splice(count)) releases.push(grant?.release());
    blocked?.cancel();
  };
  const onBlocked = (index: number): void => {
    if (index >= wanted) return waits[index]!.cancel();
    wantOnly(index + 1);
    blocked = waits[index];
  };
  const waits = names.map((name, index) =>
    taker.take(name, holdsOthers, names.length > 1 ? () => onBlocked(index) : undefined),
  );
  const outcomes = waits.map(async ({ granted }, index) => {
    try {
      const grant = await granted;
      if (index < wanted) grants[index] = grant;
      else releases.push(grant.release());
    } catch (error) {
      if (index >= wanted) return;
      errors.push(error);
      wantOnly(0);
    }
  });
  await Promise.all(outcomes);
  if (releases.length > 0) await Promise.all(releases);
  if (errors.length > 0) throw errors[0];
  return grants as Grant[];
}
