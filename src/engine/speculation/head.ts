import { Acceptance, MOST_DRAFTS, type Offer } from "../../policy/draft-length.js";
import type { Drafter } from "./drafter.js";

/** The chance of a first draft before any was seen, and that of each later one beside the chance of the one before. */
const GUESS = { first: 0.55, later: 0.93, weight: 3 };
const MEMORY_TOKENS = 192;
const TIMED_ROUNDS = 5;
/** A wrong draft costs several times what a trial does, so the head promises nothing before it has had this many. */
const FIRST_TRIALS = 3;

/** How often a prediction head was right, by the depth of its draft, and how long it took. All answers share it. */
export class HeadRecord {
  readonly #depths = Array.from({ length: MOST_DRAFTS }, (): Acceptance => new Acceptance());
  readonly #msEach: number[] = [];

  get isNew(): boolean {
    return this.#msEach.length < FIRST_TRIALS;
  }

  offer(most: number): Offer {
    if (this.isNew) return { length: most, chance: (): number => 0, msEach: 0 };
    const chances: number[] = [];
    const chance = (depth: number): number => {
      const guess = depth === 0 ? GUESS.first : GUESS.later * (chances[depth - 1] ?? chance(depth - 1));
      chances[depth] = this.#depths[depth].chance(guess, GUESS.weight);
      return chances[depth];
    };
    // The median, since a round now and then has many rows to catch up on.
    const times = this.#msEach.toSorted((a: number, b: number): number => a - b);
    return { length: most, chance, msEach: times[Math.floor((times.length - 1) / 2)] };
  }

  /** `followed` are the tokens that came after the drafts were made, as far as they are known. */
  observe(drafts: readonly number[], followed: readonly number[]): void {
    const share = (1 - 1 / MEMORY_TOKENS) ** followed.length;
    for (const acceptance of this.#depths) acceptance.fade(share);
    for (let depth = 0; depth < Math.min(drafts.length, followed.length); depth++) {
      this.#depths[depth].observe(drafts[depth] === followed[depth]);
      if (drafts[depth] !== followed[depth]) break;
    }
  }

  timed(msEach: number): void {
    if (this.#msEach.push(msEach) > TIMED_ROUNDS) this.#msEach.shift();
  }
}

/** Proposes what the model's prediction head finds likeliest. `predict` runs the head. */
export class HeadDrafter implements Drafter {
  readonly #tokens: readonly number[];
  readonly #record: HeadRecord;
  readonly #predict: (count: number) => Promise<number[]>;
  /** How many tokens there were at the last offer, and what it drafted then. */
  #seen: number;
  #drafts: readonly number[] = [];

  constructor(tokens: readonly number[], record: HeadRecord, predict: (count: number) => Promise<number[]>) {
    this.#tokens = tokens;
    this.#record = record;
    this.#predict = predict;
    this.#seen = tokens.length;
  }

  get trials(): Drafter["trials"] {
    return this.#record.isNew ? "now" : "sometimes";
  }

  offer(most: number): Offer {
    this.#record.observe(this.#drafts, this.#tokens.slice(this.#seen));
    this.#seen = this.#tokens.length;
    this.#drafts = [];
    return this.#record.offer(most);
  }

  async draft(count: number): Promise<number[]> {
    const startMs = performance.now();
    const drafts = await this.#predict(count);
    if (drafts.length > 0) this.#record.timed((performance.now() - startMs) / drafts.length);
    this.#drafts = drafts;
    return drafts;
  }
}
