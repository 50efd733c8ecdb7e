import { writeFileSync } from 'node:fs';
import { FIELDS_PER_CALL, type Outcome } from '../job';

/** Keeps calls outside the heap, so that recording them gives the garbage collector no work. */
export class CallLog {
  private fields = new Float64Array(FIELDS_PER_CALL * 2 ** 16);
  private length = 0;

  add(askedAt: number, enteredAt: number, leftAt: number, outcome: Outcome): void {
    if (this.length === this.fields.length) {
      const full = this.fields;
      this.fields = new Float64Array(2 * full.length);
      this.fields.set(full);
    }
    this.fields[this.length++] = askedAt;
    this.fields[this.length++] = enteredAt;
    this.fields[this.length++] = leftAt;
    this.fields[this.length++] = outcome;
  }

  save(file: string): void {
    writeFileSync(file, this.fields.subarray(0, this.length));
  }
}
