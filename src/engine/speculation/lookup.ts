import { Acceptance, type Offer } from "../../policy/draft-length.js";
import type { Drafter } from "./drafter.js";

/** Matches are told apart by these least lengths. Each has a first guess at the chance that it goes on. */
const MATCH_KINDS = [
  { length: 1, guess: 0.15 },
  { length: 2, guess: 0.3 },
  { length: 3, guess: 0.4 },
  { length: 4, guess: 0.55 },
  { length: 6, guess: 0.72 },
  { length: 9, guess: 0.87 },
  { length: 14, guess: 0.94 },
  { length: 24, guess: 0.975 },
];
const LONGEST_SEARCHED = 24;
const GUESS_WEIGHT = 10;
const LEAST_EXPECTED_TOKENS = 10;
const MEMORY_MATCHES = 128;
/** In some texts matches of every length break less often than guessed. Both numbers count expected breaks. */
const TENDENCY = { weight: 1.5, memory: 12 };
/** A match of this length is a copy: it is followed without further search until it breaks. */
const COPY_LENGTH = 8;
/** After a small edit, a copy goes on near where it broke. A match within this many tokens of there counts as longer. */
const RESUMING = { withinTokens: 24, bonus: 5 };

const kindOf = (length: number): number => MATCH_KINDS.findLastIndex((kind): boolean => kind.length <= length);

/** How often matches of each length went on. All answers of a model share it. */
export class LookupRecord {
  readonly #kinds = MATCH_KINDS.map((): Acceptance => new Acceptance());
  /** Lately, over all lengths: the breaks that there were, and those that the guesses expected. */
  #breaks = 0;
  #expectedBreaks = 0;

  chance(length: number): number {
    const kind = kindOf(length);
    const tendency = (this.#breaks + TENDENCY.weight) / (this.#expectedBreaks + TENDENCY.weight);
    const guess = Math.max(1 - (1 - MATCH_KINDS[kind].guess) * tendency, 0);
    // Every copy ends, even if none has yet. One that has lasted this long is expected to last at most about as long again.
    return Math.min(this.#kinds[kind].chance(guess, GUESS_WEIGHT), 1 - 1 / (length + LEAST_EXPECTED_TOKENS));
  }

  observe(length: number, wentOn: boolean): void {
    const expected = 1 - MATCH_KINDS[kindOf(length)].guess;
    const kept = 1 - expected / TENDENCY.memory;
    this.#breaks = this.#breaks * kept + Number(!wentOn);
    this.#expectedBreaks = this.#expectedBreaks * kept + expected;
    const acceptance = this.#kinds[kindOf(length)];
    acceptance.fade(1 - 1 / MEMORY_MATCHES);
    acceptance.observe(wentOn);
  }
}

/** Finds the latest tokens earlier in the prompt or the answer, and proposes what followed them there. */
export class LookupDrafter implements Drafter {
  readonly #tokens: readonly number[];
  readonly #record: LookupRecord;
  /** How many of the tokens it has looked at. */
  #seen = 0;
  /** The `length` tokens before `next` are also the latest that it has seen. */
  #match = { next: 0, length: 0 };
  /** Where the last copy broke, in its source and in the answer. */
  #broke = { source: -Infinity, at: -Infinity };

  constructor(tokens: readonly number[], record: LookupRecord) {
    this.#tokens = tokens;
    this.#record = record;
  }

  offer(most: number): Offer {
    if (this.#seen === 0) this.#search(this.#tokens.length);
    while (this.#seen < this.#tokens.length) this.#step();
    const { length } = this.#match;
    return { length: length > 0 ? most : 0, chance: (index) => this.#record.chance(length + index), msEach: 0 };
  }

  async draft(count: number): Promise<number[]> {
    const { next } = this.#match;
    // A source that runs into the present is a repetition, and goes round.
    const period = this.#tokens.length - next;
    return Array.from({ length: count }, (_, i: number): number => this.#tokens[next + (i % period)]);
  }

  #step(): void {
    const at = this.#seen++;
    const { next, length } = this.#match;
    const wentOn = length > 0 && this.#tokens[next] === this.#tokens[at];
    if (length > 0) this.#record.observe(length, wentOn);
    if (length >= COPY_LENGTH && wentOn) {
      this.#match = { next: next + 1, length: length + 1 };
      return;
    }
    if (length >= COPY_LENGTH) this.#broke = { source: next, at };
    this.#search(at + 1);
  }

  /** The longest match for the tokens before `end`, and of equal ones the latest. A scan needs no index to be kept. */
  #search(end: number): void {
    const tokens = this.#tokens;
    const resumesFrom = end - this.#broke.at <= RESUMING.withinTokens ? this.#broke.source : -Infinity;
    const last = tokens[end - 1];
    let best = { next: 0, length: 0 };
    const nextBefore = (next: number): number => (next > 1 ? tokens.lastIndexOf(last, next - 2) + 1 : 0);
    for (let next = nextBefore(end); next > 0 && best.length < LONGEST_SEARCHED; next = nextBefore(next)) {
      let length = 1;
      while (length < Math.min(next, LONGEST_SEARCHED) && tokens[next - 1 - length] === tokens[end - 1 - length])
        length++;
      const resumes = next > resumesFrom && next <= resumesFrom + RESUMING.withinTokens;
      if (resumes) length += RESUMING.bonus;
      if (length > best.length || (resumes && length === best.length)) best = { next, length };
    }
    this.#match = best;
    this.#seen = end;
  }
}
