import { type FeedObserver, feed } from "./feed.js";
import type { Runtime, Sequence, Snapshot } from "./runtime-types.js";

export interface Prompt {
  tokens: number[];
  /** Where messages end, in order. A later prompt is likely to part from this one there. */
  boundaries: number[];
}

// The fewest tokens that a snapshot must save to deserve a pass of its own. A pass over a streamed model reads most of
// its experts again, which takes about as long as computing this many.
const WORTH_A_PASS_TOKENS = { resident: 256, streamed: 2048 };

function commonLength(a: readonly number[], b: readonly number[]): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

/** One sequence with the tokens that it was fed, so that the next prompt computes only what is new. */
export class PrefixCache {
  readonly state: Sequence;
  readonly #runtime: Runtime;
  readonly #tokens: number[] = [];
  /** In order of position. Only recurrent models have any. */
  readonly #snapshots: Snapshot[] = [];

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.state = runtime.createSequence();
  }

  get latestSnapshot(): Snapshot | undefined {
    return this.#snapshots.at(-1);
  }

  /** Goes back as little as it can to hold nothing but a start of `tokens`, and returns that start's length. */
  rewindTo(tokens: readonly number[]): number {
    const shared = commonLength(this.#tokens, tokens);
    while ((this.latestSnapshot?.position ?? 0) > shared) this.#snapshots.pop()?.free();
    const snapshot = this.latestSnapshot;
    // After a cancelled pass the state is behind the tokens, and may be behind the snapshots too.
    const { position, canTruncate } = this.state;
    if (canTruncate) {
      this.state.truncate(Math.min(shared, position));
    } else if (position > shared || position < (snapshot?.position ?? 0)) {
      if (snapshot) this.state.restore(snapshot);
      else this.state.truncate(0);
    }
    this.#tokens.length = this.state.position;
    return this.state.position;
  }

  /** Feeds the rest of a prompt that the cache holds a proper start of, taking snapshots on the way. */
  async prefill(prompt: Prompt, onLogits: (logits: Float32Array) => void, observer: FeedObserver): Promise<void> {
    const { tokens } = prompt;
    if (!this.#keepsSnapshots) return this.append(tokens.slice(this.state.position), onLogits, observer);
    // Templates rewrite a reply once it is history, so the next turn parts from this one where the reply begins.
    const anchor = prompt.boundaries.at(-1) ?? tokens.length;
    if (this.state.position === anchor) this.#takeSnapshot();
    while (this.state.position < tokens.length) {
      const end = this.state.position < anchor ? this.#nextStop(prompt, anchor) : tokens.length;
      await this.append(tokens.slice(this.state.position, end), end === tokens.length ? onLogits : undefined, observer);
      if (end <= anchor) this.#takeSnapshot();
    }
  }

  /** `onLogits` gets those of the last token. */
  async append(
    tokens: readonly number[],
    onLogits: ((logits: Float32Array) => void) | undefined,
    observer: FeedObserver,
  ): Promise<void> {
    for (const token of tokens) this.#tokens.push(token);
    await feed(
      this.#runtime,
      { tokens, state: this.state, logitsWanted: onLogits ? "last" : "none", onLogits },
      observer,
    );
  }

  /** Takes over a saved state. `fill` writes the state's buffers and then the snapshot's. If it throws, nothing is kept. */
  load(tokens: readonly number[], snapshotPosition: number | undefined, fill: (buffers: Uint8Array[][]) => void): void {
    this.rewindTo([]);
    // A state at 0 counts as clean, so a failed fill there could not be undone.
    if (tokens.length === 0) return;
    try {
      if (snapshotPosition !== undefined && this.#keepsSnapshots) {
        this.state.buffersAt(snapshotPosition);
        this.#takeSnapshot();
      }
      fill([this.state.buffersAt(tokens.length), ...this.#snapshots.map((snapshot) => snapshot.buffers())]);
    } catch (error) {
      this.rewindTo([]);
      throw error;
    }
    for (const token of tokens) this.#tokens.push(token);
  }

  free(): void {
    for (const snapshot of this.#snapshots.splice(0)) snapshot.free();
    this.state.free();
  }

  get #keepsSnapshots(): boolean {
    return !this.state.canTruncate && this.#runtime.plan.snapshots > 0;
  }

  /** Where the next pass should end, on the way to `anchor`. */
  #nextStop({ boundaries }: Prompt, anchor: number): number {
    const { chunk, snapshots, residentShare } = this.#runtime.plan;
    const worth = WORTH_A_PASS_TOKENS[residentShare < 1 ? "streamed" : "resident"];
    const from = this.state.position;
    const limit = Math.min(from + chunk, from + Math.max(worth, Math.ceil(anchor / snapshots)), anchor);
    // The last message is the one that gets edited, or replaced after a long system prompt.
    const lastMessage = boundaries.at(-2) ?? 0;
    const saved = lastMessage - (this.latestSnapshot?.position ?? 0);
    return lastMessage > from && lastMessage < limit && saved >= worth ? lastMessage : limit;
  }

  #takeSnapshot(): void {
    const snapshots = this.#snapshots;
    if ((this.latestSnapshot?.position ?? 0) === this.state.position) return;
    if (snapshots.length >= this.#runtime.plan.snapshots) {
      // Dropping the one that leaves the smallest gap keeps the others spread over the whole conversation.
      const positions = [0, ...snapshots.map((snapshot) => snapshot.position), this.state.position];
      const gaps = snapshots.map((_, i) => positions[i + 2] - positions[i]);
      // The latest is spared where there is room: it is the way back from an edited last message.
      if (gaps.length > 2) gaps.pop();
      snapshots.splice(gaps.indexOf(Math.min(...gaps)), 1)[0].free();
    }
    snapshots.push(this.state.snapshot());
  }
}
