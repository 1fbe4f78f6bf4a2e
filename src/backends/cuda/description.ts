import { Launch } from "./launcher.js";
import type { Kernel } from "./modules.js";

/** This mirrors native/cuda/modules/steps.cu. */
const MAX_CHAIN = 16;

/** A launch, or a step that may share one, without its records. */
export interface Entry {
  readonly kernel: Kernel;
  readonly x: number;
  readonly y: number;
  readonly z: number;
  readonly threads: number;
  readonly recordBytes: number;
  /** How many records of the `steps` kernel it has. Other kernels have 0. */
  readonly steps: number;
  /** For a launch whose records a step writes on the card: where they are. It is at least `WRITTEN_RECORDS_AT`. */
  readonly writtenAt?: number;
}

/** The card's copy of a batch ends here, and the records that steps write begin. */
export const WRITTEN_RECORDS_AT = 512 << 10;

/** Steps of a single block form a chain, which is one launch. */
export const joinsChain = ({ steps, x }: Entry): boolean => steps > 0 && x === 1;

/** Launches as the words that a `Launcher` starts. Their records lie end to end. */
export class Description {
  readonly words: Int32Array;
  length = 0;
  recordsEnd = 0;
  /** Whether the last launch is a chain, which more small steps may join. */
  private endsInChain = false;

  constructor(mostWords: number) {
    this.words = new Int32Array(mostWords);
  }

  reset(length: number, recordsEnd: number): void {
    this.length = length;
    this.recordsEnd = recordsEnd;
    this.endsInChain = false;
  }

  add(entry: Entry): void {
    const { words } = this;
    const { steps, threads } = entry;
    let at = this.length - Launch.WORDS;
    if (!(joinsChain(entry) && this.endsInChain && words[at + Launch.COUNT] + steps <= MAX_CHAIN)) {
      at = this.length;
      words[at + Launch.KERNEL] = entry.kernel.id;
      words[at + Launch.X] = entry.x;
      words[at + Launch.Y] = entry.y;
      words[at + Launch.Z] = entry.z;
      words[at + Launch.THREADS] = words[at + Launch.COUNT] = 0;
      words[at + Launch.RECORDS] = entry.writtenAt ?? this.recordsEnd;
      this.length += Launch.WORDS;
    }
    words[at + Launch.COUNT] += steps;
    words[at + Launch.THREADS] = Math.max(words[at + Launch.THREADS], threads);
    this.recordsEnd += entry.recordBytes;
    this.endsInChain = joinsChain(entry);
  }

  /** Adds launches that were described apart, with their records counted from 0. */
  append(other: Description): void {
    if (other.length === 0) return;
    const { words, length, recordsEnd } = this;
    words.set(other.words, length);
    this.length += other.length;
    for (let at = length + Launch.RECORDS; at < this.length; at += Launch.WORDS)
      if (words[at] < WRITTEN_RECORDS_AT) words[at] += recordsEnd;
    this.recordsEnd += other.recordsEnd;
    this.endsInChain = other.endsInChain;
  }

  /** A description with no room to spare, as `append` takes it. */
  static of(entries: readonly Entry[]): Description {
    const roomy = new Description(entries.length * Launch.WORDS);
    for (const entry of entries) roomy.add(entry);
    const exact = new Description(roomy.length);
    for (const entry of entries) exact.add(entry);
    return exact;
  }
}
