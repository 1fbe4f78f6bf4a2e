/** Measurements are running means that forget over about this many samples. */
const MEMORY = 64;
/** A rank's record starts from one right guess in two. */
const PRIOR = { right: 1, guessed: 2 };
/** While guessing does not pay, one pass in this many still tries it, to notice a change. */
const PROBE_INTERVAL = 16;
const TRIAL_PASSES = 4;

class RunningMean {
  value = 0;
  private count = 0;

  add(sample: number): void {
    this.count = Math.min(this.count + 1, MEMORY);
    this.value += (sample - this.value) / this.count;
  }
}

/** An expert on disk that the next layer's router put at this place, from 0, when it was asked early. */
export interface Guess {
  readonly id: number;
  readonly rank: number;
}

/**
 * Decides which guessed experts are worth reading. Between one layer's last read and the next layer's router the disk is
 * idle, so reads in that gap are free. Beyond it they delay real misses, which only a right guess makes up for.
 */
export class ReadAheadPolicy {
  /** Of one expert, while the disk is busy. */
  readonly readMs = new RunningMean();
  readonly gapMs = new RunningMean();
  /** What asking a router early takes. */
  readonly guessMs = new RunningMean();
  private readonly savedMs = new RunningMean();
  private readonly ranks: { right: number; guessed: number }[] = [];
  private passes = 0;

  /** Whether this pass should make guesses. */
  beginPass(): boolean {
    const pass = this.passes++;
    return pass < TRIAL_PASSES || pass % PROBE_INTERVAL === 0 || this.savedMs.value > this.guessMs.value;
  }

  /** Of guesses that are in order of rank, those whose reads are expected to save time. */
  choose(guesses: readonly Guess[]): Guess[] {
    const [readMs, chosen] = [this.readMs.value, [] as Guess[]];
    let [freeMs, savedMs] = [this.gapMs.value, 0];
    for (const guess of guesses) {
      const { right, guessed } = this.ranks[guess.rank] ?? PRIOR;
      const gainMs = (right / guessed) * readMs - Math.max(readMs - freeMs, 0);
      // Even a free read takes a slot and the processor's time, so one that is likelier wrong than right is not made.
      if (gainMs <= 0 || 2 * right <= guessed) continue;
      chosen.push(guess);
      savedMs += gainMs;
      freeMs = Math.max(freeMs - readMs, 0);
    }
    this.savedMs.add(savedMs);
    return chosen;
  }

  /** Every guess is scored, whether or not it was read. */
  score({ rank }: Guess, wasRight: boolean): void {
    const { right, guessed } = this.ranks[rank] ?? PRIOR;
    const kept = 1 - 1 / MEMORY;
    this.ranks[rank] = { right: right * kept + Number(wasRight), guessed: guessed * kept + 1 };
  }
}
