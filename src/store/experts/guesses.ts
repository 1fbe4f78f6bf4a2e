import { type Guess, ReadAheadPolicy } from "../../policy/read-ahead.js";
import type { ExpertBank } from "./bank.js";
import { expertStoredBytes } from "./bank.js";
import type { ExpertCache } from "./cache.js";
import type { ExpertDirectory } from "./directory.js";

export interface GuessCounts {
  /** Of the experts that were read on a guess: those that the router then chose, and the others. */
  usefulGuessBytes: number;
  wastedGuessBytes: number;
}

/** Reads the experts that the next layer is likely to choose, once the present layer's own have arrived. */
export class GuessedReads {
  /** Whether the pass under way makes guesses. */
  isActive = false;
  private readonly policy = new ReadAheadPolicy();
  private bank?: ExpertBank;
  private guesses: Guess[] = [];
  /** The guesses that have a slot, once their reads have been issued. */
  private held?: number[];
  private issuedAtMs = 0;

  constructor(
    private readonly cache: ExpertCache,
    private readonly directory: ExpertDirectory,
    private readonly counts: GuessCounts,
  ) {}

  beginPass(): void {
    this.isActive = this.policy.beginPass();
  }

  /** `ask` runs the bank's router early, and gives each token's experts, from the likeliest. */
  guess(bank: ExpertBank, ask: () => Int32Array[]): void {
    const startMs = performance.now();
    const tokens = ask();
    this.bank = bank;
    for (let rank = 0; rank < bank.perToken; rank++) {
      for (const experts of tokens) {
        const id = bank.firstId + experts[rank];
        if (this.directory.tierOf(id) === "disk" && !this.guesses.some((guess: Guess): boolean => guess.id === id))
          this.guesses.push({ id, rank });
      }
    }
    this.policy.guessMs.add(performance.now() - startMs);
  }

  /** Tells how long a layer's own reads took. */
  timeReads(experts: number, ms: number): void {
    if (experts > 0) this.policy.readMs.add(ms / experts);
  }

  /** To be called when the disk has no real miss left to read. */
  issue(): void {
    if (!this.bank || this.held) return;
    this.issuedAtMs = performance.now();
    const ids = this.policy.choose(this.guesses).map(({ id }: Guess): number => id);
    this.held = ids.filter((id: number): boolean => !this.cache.has(id) && this.cache.hold(id));
  }

  /**
   * Scores the guesses against the ids that the router chose, and gives those that were read and are wanted. They stay
   * held. The others leave the cache. Without `chosen`, the pass has ended early.
   */
  settle(chosen?: readonly number[]): number[] {
    const { bank, held = [], policy } = this;
    if (!bank) return [];
    if (chosen && this.held) policy.gapMs.add(performance.now() - this.issuedAtMs);
    if (chosen) for (const guess of this.guesses) policy.score(guess, chosen.includes(guess.id));
    const useful = held.filter((id: number): boolean => chosen?.includes(id) ?? false);
    for (const id of held) if (!useful.includes(id)) this.cache.discard(id);
    this.counts.usefulGuessBytes += useful.length * expertStoredBytes(bank);
    this.counts.wastedGuessBytes += (held.length - useful.length) * expertStoredBytes(bank);
    this.bank = this.held = undefined;
    this.guesses = [];
    return useful;
  }
}
