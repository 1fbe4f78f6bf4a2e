import { type Landmarks, nextStop, type Stop, WORTH_A_PASS_TOKENS, worthAGuess } from "../../policy/snapshots.js";
import type { Runtime } from "../runtime/types.js";
import { beyond } from "./buffers.js";
import { CachedSequence, commonLength } from "./cached-sequence.js";
import { LostPiece, type PrefixStore } from "./store.js";

/** Fewer tokens are computed sooner than a recurrent state is copied, written or read. */
const WORTH_A_COPY_TOKENS = 32;
/** At most about this many of a prompt's states are saved at intervals, besides those at its landmarks. */
const SAVED_INTERVALS = 16;

export interface PrefixStatus {
  /** State that is held for later prompts or in use, with its snapshots. */
  ramBytes: number;
  diskBytes: number;
  /** Prompts that reused any tokens, those of them that read state from disk, and prompts that reused none. */
  hits: number;
  diskHits: number;
  misses: number;
}

export interface Match {
  readonly sequence: CachedSequence;
  /** The tokens in common, and how many of them the sequence can give the state of. */
  readonly shared: number;
  readonly position: number;
}

function matchOf(sequence: CachedSequence, tokens: readonly number[], most: number): Match {
  const shared = sequence.sharedWith(tokens, most);
  return { sequence, shared, position: sequence.reach(shared) };
}

const furthest = (matches: readonly Match[]): Match =>
  matches.reduce((best: Match, match: Match): Match => (match.position > best.position ? match : best));

/** The sequences and the saved states, from which a prompt gets all that was computed before. It is used between passes. */
export class PrefixCache {
  readonly sequences: readonly CachedSequence[];
  readonly #plan: Runtime["plan"];
  readonly #store?: PrefixStore;
  /** The sequences that no answer holds, from the one that has been idle longest. */
  readonly #idle: Set<CachedSequence>;
  readonly #counts = { hits: 0, diskHits: 0, misses: 0 };

  constructor(runtime: Runtime, store?: PrefixStore) {
    this.#plan = runtime.plan;
    this.#store = store;
    this.sequences = Array.from({ length: runtime.plan.sequences }, (): CachedSequence => new CachedSequence(runtime));
    this.#idle = new Set(this.sequences);
  }

  get idleSequences(): number {
    return this.#idle.size;
  }

  status(): PrefixStatus {
    const ramBytes = this.sequences.reduce((sum: number, sequence: CachedSequence): number => sum + sequence.bytes, 0);
    return { ramBytes, diskBytes: this.#store?.folder.bytes ?? 0, ...this.#counts };
  }

  /** The sequence, busy or not, that has the state of the most of the first `most` of `tokens`. */
  match(tokens: readonly number[], most: number): Match {
    return furthest(this.sequences.map((sequence: CachedSequence): Match => matchOf(sequence, tokens, most)));
  }

  /** Takes an idle sequence: one that these tokens continue, or an empty one, or the least recently used. */
  async claim(tokens: readonly number[]): Promise<CachedSequence> {
    const matches = Array.from(
      this.#idle,
      (sequence: CachedSequence): Match => matchOf(sequence, tokens, tokens.length),
    );
    const losingNothing = matches.filter(
      ({ sequence, shared }) => shared >= Math.min(sequence.landmarks.anchor, sequence.state.position),
    );
    const { sequence } = losingNothing.length > 0 ? furthest(losingNothing) : matches[0];
    this.#idle.delete(sequence);
    await sequence.reclaim();
    return sequence;
  }

  release(sequence: CachedSequence): void {
    this.#idle.add(sequence);
  }

  /** Gives a claimed sequence the longest prefix in RAM or on disk, of `most` tokens at most. `pause` is awaited between reads. */
  async resume(
    sequence: CachedSequence,
    tokens: readonly number[],
    most: number,
    landmarks: Landmarks,
    pause: () => Promise<void>,
  ): Promise<void> {
    let fork = Math.max(...this.sequences.map((other: CachedSequence): number => other.sharedWith(tokens, most)));
    let fromDisk = false;
    const store = this.#store;
    store?.folder.refresh();
    while (store && !fromDisk) {
      const saved = store.find(sequence, tokens, most);
      fork = Math.max(fork, saved.rows);
      if (saved.position < this.match(tokens, most).position + WORTH_A_COPY_TOKENS) break;
      try {
        await store.load(sequence, tokens, saved, sequence.sharedWith(tokens, most), pause);
        fromDisk = true;
      } catch (error) {
        if (!(error instanceof LostPiece)) throw error;
      }
    }
    if (!fromDisk) await this.#resumeFromRam(sequence, tokens, most);
    sequence.tokens = tokens;
    sequence.landmarks = landmarks;

    const { position } = sequence.state;
    this.#counts[position > 0 ? "hits" : "misses"]++;
    if (fromDisk) this.#counts.diskHits++;
    // Two prompts have parted here, so a third is likely to.
    if (fork - position >= worthAGuess(this.#plan)) landmarks.forks.push(fork);
    if (position === landmarks.anchor || position - sequence.latestSnapshotPosition >= WORTH_A_COPY_TOKENS) {
      await this.#keep(sequence, position, WORTH_A_COPY_TOKENS);
    }
  }

  /** Whether a prompt should wait for a busy sequence, which is about to compute its prefix and keep it. */
  willShare(tokens: readonly number[]): boolean {
    const most = tokens.length - 1;
    for (const sequence of this.sequences) {
      const { anchor, forks } = sequence.landmarks;
      if (this.#idle.has(sequence) || sequence.state.position >= anchor) continue;
      const common = commonLength(sequence.tokens, tokens, Math.min(anchor, most));
      if (common <= sequence.state.position || common - this.match(tokens, most).position < WORTH_A_PASS_TOKENS)
        continue;
      if (!forks.includes(common)) forks.push(common);
      return true;
    }
    return false;
  }

  /** Where a busy sequence's passes must stop next for a snapshot, if anywhere. */
  nextStop({ state, landmarks, latestSnapshotPosition }: CachedSequence): Stop | undefined {
    if (state.canTruncate || state.position >= landmarks.anchor) return undefined;
    return nextStop(landmarks, state.position, latestSnapshotPosition, this.#plan);
  }

  /** Keeps what is worth keeping after a pass that began at `from`, on the way to `stop`. */
  async advanced(sequence: CachedSequence, from: number, stop: Stop | undefined): Promise<void> {
    const { position, canTruncate } = sequence.state;
    const { anchor } = sequence.landmarks;
    if (from >= anchor || !(canTruncate || position === stop?.position)) return;
    const isLandmark = position >= anchor || stop?.isLandmark;
    const leastGain = isLandmark ? WORTH_A_COPY_TOKENS : Math.max(anchor / SAVED_INTERVALS, WORTH_A_PASS_TOKENS);
    await this.#keep(sequence, Math.min(position, anchor), leastGain);
  }

  /** Starts to save the state at the end of an answer. The sequence must not be fed until it has been claimed again. */
  async saveEnd(sequence: CachedSequence): Promise<void> {
    await this.#save(sequence, sequence.state.position, WORTH_A_COPY_TOKENS);
  }

  async free(): Promise<void> {
    for (const sequence of this.sequences) await sequence.free();
  }

  async #resumeFromRam(sequence: CachedSequence, tokens: readonly number[], most: number): Promise<void> {
    const own = matchOf(sequence, tokens, most);
    const { sequence: source, position } = this.match(tokens, most);
    if (position === own.position) return sequence.rewind(own.shared);
    const kept = Math.min(own.shared, position - 1);
    await source.state.settle();
    await sequence.fill(tokens, position, kept, (buffers: Uint8Array[]): void => {
      const earlier = source.state.buffers(kept);
      const parts = beyond(source.buffers(position), earlier);
      for (const [index, buffer] of beyond(buffers, earlier).entries()) buffer.set(parts[index]);
    });
  }

  async #keep(sequence: CachedSequence, position: number, leastGain: number): Promise<void> {
    await sequence.takeSnapshot();
    await this.#save(sequence, position, leastGain);
  }

  async #save(sequence: CachedSequence, position: number, leastGain: number): Promise<void> {
    if (!this.#store || position < WORTH_A_COPY_TOKENS) return;
    await sequence.state.settle();
    this.#store.save(sequence, position, leastGain);
  }
}
