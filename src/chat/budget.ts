import { TierwiseError } from "../errors.js";

/** What compiling may keep on the heap, by its own estimates. */
const KEPT_BYTES = 16 * 2 ** 20;
/** A step takes about a tenth of a microsecond. */
const MOST_STEPS = 20_000_000;

/** The most that compiling one answer's schemas holds at any time, beside the schemas themselves. */
export const COMPILE_BYTES = 32 * 2 ** 20;

export class GrammarTooLarge extends TierwiseError {
  /** `need` completes "they need". */
  constructor(need: string) {
    super(`The schemas are too large to enforce: they need ${need}. Use fewer properties, alternatives or patterns.`);
  }
}

/** Bounds the memory and the time of compiling one answer's schemas. Both are counted, so no machine is more lenient. */
export class Budget {
  #bytes = 0;
  #steps = 0;

  keep(bytes: number): void {
    this.#bytes += bytes;
    if (this.#bytes > KEPT_BYTES) throw new GrammarTooLarge(`more than ${KEPT_BYTES / 2 ** 20} MiB to compile`);
  }

  work(steps: number): void {
    this.#steps += steps;
    if (this.#steps > MOST_STEPS) throw new GrammarTooLarge(`more than ${MOST_STEPS / 1e6} million steps to compile`);
  }
}
