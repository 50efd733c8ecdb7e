import { createHash } from 'node:crypto';

/**
 * The gaps of a Poisson process, enough to fill `duration`, as a job carries them. They depend on the arguments alone,
 * so every contestant gets the same ones.
 */
export function randomGaps(mean: number, duration: number, processIndex: number): string {
  const gaps: string[] = [];
  for (let filled = 0; mean > 0 && filled < duration;) {
    const uniform = createHash('sha256').update(`${processIndex}/${gaps.length}`).digest().readUInt32BE() / 2 ** 32;
    const gap = -mean * Math.log(1 - uniform);
    gaps.push(gap.toFixed(3));
    filled += gap;
  }
  return gaps.join(' ');
}
