import { totalBytes } from "../../platform/versioned-file.js";
import { type Landmarks, landmarksOf, leastUseful } from "../../policy/snapshots.js";
import type { Runtime, Sequence, Snapshot } from "../runtime/types.js";

export function commonLength(a: readonly number[], b: readonly number[], most: number): number {
  const end = Math.min(most, a.length, b.length);
  let length = 0;
  while (length < end && a[length] === b[length]) length++;
  return length;
}

/** One sequence, with the tokens that it was fed and the snapshots that were taken on the way. */
export class CachedSequence {
  readonly state: Sequence;
  /** The state is of the first `state.position` of them. The rest are still to be fed, or never were. See `cacheKeys`. */
  tokens: readonly number[] = [];
  landmarks: Landmarks = landmarksOf(1, []);
  readonly #mostSnapshots: number;
  readonly #fixedBytes: number;
  readonly #tokenBytes: number;
  /** In order of position. Only recurrent models have any. */
  readonly #snapshots: Snapshot[] = [];
  #readers: Promise<unknown> = Promise.resolve();

  constructor(runtime: Runtime) {
    this.#mostSnapshots = runtime.plan.snapshots;
    this.state = runtime.createSequence();
    const [fixed, ...rows] = this.state.buffers(runtime.plan.context);
    this.#fixedBytes = fixed.length;
    this.#tokenBytes = totalBytes(rows) / runtime.plan.context;
  }

  /** Of what it holds now. The plan has room for a full one. */
  get bytes(): number {
    const { position } = this.state;
    return position === 0
      ? 0
      : (1 + this.#snapshots.length) * this.#fixedBytes + Math.round(position * this.#tokenBytes);
  }

  get latestSnapshotPosition(): number {
    return this.#snapshots.at(-1)?.position ?? 0;
  }

  /** How many of the first `most` of `tokens` this sequence was fed. */
  sharedWith(tokens: readonly number[], most: number): number {
    return commonLength(this.tokens, tokens, Math.min(most, this.state.position));
  }

  /** The latest position up to `shared` whose state can be had. */
  reach(shared: number): number {
    if (this.state.canTruncate || shared === this.state.position) return shared;
    return this.snapshotBefore(shared)?.position ?? 0;
  }

  snapshotBefore(position: number): Snapshot | undefined {
    return this.#snapshots.findLast((snapshot: Snapshot): boolean => snapshot.position <= position);
  }

  /** The state at a position that `reach` gave, to be read. The sequence must be settled. */
  buffers(position: number): Uint8Array[] {
    const [fixed, ...rows] = this.state.buffers(position);
    const snapshot = this.snapshotBefore(position);
    return [snapshot?.position === position ? snapshot.buffers()[0] : fixed, ...rows];
  }

  /** Notes that `buffers` are being read in the background. `reading` must not reject. */
  lend(reading: Promise<void>): void {
    this.#readers = Promise.all([this.#readers, reading]).then((): void => {});
  }

  /** Waits until nothing reads the state. It must come before going back, and before feeding after an answer's end. */
  async reclaim(): Promise<void> {
    await this.#readers;
  }

  /** Goes back as little as it can to hold no more than `shared` tokens. It also undoes a pass that ended half-way. */
  rewind(shared: number): void {
    while (this.latestSnapshotPosition > shared) this.#snapshots.pop()?.free();
    const { position, canTruncate } = this.state;
    const snapshot = this.#snapshots.at(-1);
    if (canTruncate) {
      this.state.truncate(Math.min(shared, position));
    } else if (position > shared || position < this.latestSnapshotPosition) {
      if (snapshot) this.state.restore(snapshot);
      else this.state.truncate(0);
    }
  }

  /**
   * Takes over the state of the first `position` of `tokens`, of which the first `kept` rows are here already. If `fill`
   * throws, the sequence goes back to what it has of those.
   */
  async fill(
    tokens: readonly number[],
    position: number,
    kept: number,
    fill: (buffers: Uint8Array[]) => Promise<void> | void,
  ): Promise<void> {
    await this.state.settle();
    while (this.latestSnapshotPosition > kept) this.#snapshots.pop()?.free();
    this.tokens = tokens;
    try {
      await fill(this.state.buffersAt(position));
    } catch (error) {
      this.rewind(kept);
      throw error;
    }
  }

  /** Keeps the way back to the present position. */
  async takeSnapshot(): Promise<void> {
    const { position, canTruncate } = this.state;
    if (canTruncate || position === this.latestSnapshotPosition) return;
    if (this.#snapshots.length >= this.#mostSnapshots) {
      await this.reclaim();
      const positions = [...this.#snapshots.map((snapshot: Snapshot): number => snapshot.position), position];
      this.#snapshots.splice(leastUseful(positions, this.landmarks), 1)[0].free();
    }
    await this.state.settle();
    this.#snapshots.push(this.state.snapshot());
  }

  async free(): Promise<void> {
    await this.reclaim();
    for (const snapshot of this.#snapshots.splice(0)) snapshot.free();
    this.state.free();
  }
}
