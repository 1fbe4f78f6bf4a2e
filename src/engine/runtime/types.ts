import { KERNEL_PHASES } from "../../backends/program.js";
import type { NoSight, PictureSpan, Sight } from "../../formats/pictures/views.js";
import type { ScreenCounts, TopK } from "../../pass/head.js";
import type { MemoryPlan } from "../../policy/plan.js";
import type { TrunkForm } from "../../quant/encoders.js";
import type { Tier } from "../../store/experts/directory.js";
import type { GuessCounts } from "../../store/experts/guesses.js";
import type { GpuReport } from "../planning/card-report.js";
import type { ModelFacts } from "../planning/facts.js";
import type { Draft, Precision } from "../planning/options.js";

export interface LoadObserver {
  progress?(doneBytes: number, totalBytes: number): void;
  /** Something that the user should hear once, such as a fallback. */
  notice?(message: string): void;
}

/** The fixed-size part of a sequence's state at one position: what cannot be had by cutting the KV cache short. */
export interface Snapshot {
  readonly position: number;
  /** Views that stay valid until `free`. */
  buffers(): Uint8Array[];
  free(): void;
}

/** Everything that the model remembers of one run of tokens. */
export interface Sequence {
  /** Tokens fed so far. */
  readonly position: number;
  /** False when the state is recurrent, so that going back needs a snapshot. */
  readonly canTruncate: boolean;
  /** Goes back to `position`. Without `canTruncate`, only 0 and the present position are allowed. */
  truncate(position: number): void;
  /** Brings home whatever state a card holds. It must come between a pass and `snapshot` or `buffers`. */
  settle(): Promise<void>;
  /** The plan has room for `plan.snapshots` of them per sequence. */
  snapshot(): Snapshot;
  /** Goes back to a snapshot that was taken on the way to the present position. */
  restore(snapshot: Snapshot): void;
  /** Views to read: the fixed-size part as it is now, and then each KV head's rows before `position`. */
  buffers(position: number): Uint8Array[];
  /** Sets the position and gives the same views to be filled, which loads a state. */
  buffersAt(position: number): Uint8Array[];
  free(): void;
}

/** One sequence's share of a pass. */
export interface Segment {
  /**
   * Whether the tokens are part of a prompt, the next of an answer, or the next and then drafts of those after it. It
   * changes no logit. A `verify` segment wants all logits, and shares no pass with a prompt.
   */
  readonly kind: "prefill" | "decode" | "verify";
  readonly tokens: ArrayLike<number>;
  readonly state: Sequence;
  /** All the pictures of its sequence, which also move the positions of later tokens. */
  readonly pictures?: readonly PictureSpan[];
  readonly logitsWanted: "none" | "last" | "all";
  /** Gives `onLogits` the final hidden state in place of logits. It is for a `prefill` that has its pass to itself. */
  readonly skipsHead?: boolean;
  /** Lets the head compute only the logits that could be among the top k. */
  readonly topK?: TopK;
  /**
   * Called for each wanted position, in order. `logits` is valid, and may be changed, only during the call. With
   * `candidates`, which are in rising order, only those tokens have logits.
   */
  onLogits?(logits: Float32Array, index: number, candidates?: Int32Array): void;
  /**
   * For `verify`: whether the draft at `index` stands, asked once the logits before it have been given. After the first
   * no, there are no more logits, and the sequence is as if the segment had ended before that draft.
   */
  accepts?(index: number): boolean;
  /** The position from which the prediction head needs to read the text. The default is 0. */
  readonly headReadsFrom?: number;
  /** Takes the prediction head's logits for each token that it reads. */
  onDraftLogits?(logits: Float32Array): void;
}

/** How a model speculates. */
export interface Speculation {
  readonly draft: Draft;
  /** The most drafts of one segment, which is 0 when it is off, and the most rows of a pass that has any. */
  readonly mostDrafts: number;
  readonly mostRows: number;
  /** Whether a prediction head is loaded. */
  readonly hasHead: boolean;
}

export const PHASES = [...KERNEL_PHASES, "disk", "gpu", "sampling", "javascript"] as const;
/**
 * Milliseconds by phase. `disk` is time spent starting reads and waiting for them, `gpu` is time spent waiting for cards,
 * and `sampling` is time spent in `onLogits`.
 */
export type Profile = Record<(typeof PHASES)[number], number>;

/** Running totals since the model was loaded. */
export interface Counters extends Omit<ScreenCounts, "savedBytes">, GuessCounts {
  /** Uses of experts that needed no read, and those of them that were on a card. */
  expertHits: number;
  vramHits: number;
  expertMisses: number;
  diskBytes: number;
  /** Stored bytes of the weights that passes have used, wherever they were. */
  weightBytes: number;
  /** Pictures, or tiles of them, that the vision tower has run on. */
  encodedViews: number;
  gpuDispatches: number;
  gpuWaits: number;
  /** Activations and state that crossed the bus, and weights that did. */
  busBytes: number;
  swapBytes: number;
}

/** Where the weights are at one moment. */
export interface TierReport {
  /** The disk's are the experts that are nowhere else, out of all. There is an entry for each card. */
  memory: { tier: Tier; name: string; usedBytes: number; capacityBytes: number }[];
  /** Of the RAM that is planned for contexts and scratch, what the expert cache has borrowed. */
  lentBytes: number;
  /** The numbers of the layers that have experts. */
  layers: number[];
  /** Both [layers, experts]: an index into `TIERS`, and the share of tokens that choose the expert. */
  homes: Uint8Array;
  heat: Float32Array;
}

/** A loaded model. One pass runs at a time. */
export interface Runtime {
  readonly facts: ModelFacts;
  readonly plan: MemoryPlan;
  readonly gpu: GpuReport;
  readonly backend: string;
  readonly threads: number;
  readonly precision: Precision;
  readonly trunk: TrunkForm;
  readonly directIo: boolean;
  readonly speculation: Speculation;
  readonly sight: Sight | NoSight;
  createSequence(): Sequence;
  /** Runs the vision tower ahead of the pass that needs these. `pause` is awaited now and then, and may run other passes. */
  encodePictures(spans: readonly PictureSpan[], pause: () => Promise<void>): Promise<void>;
  /**
   * Feeds at most `plan.chunk` tokens in all. Logits do not depend on how tokens are cut into passes. `cancelled` is
   * asked at each layer of a prompt, and every 50 ms of decoding, and the result is false if it said yes. After a
   * cancelled or failed pass each sequence is where it was if it `canTruncate`; otherwise it is at 0, and its earlier
   * snapshots can still be restored. In a prompt, `cancelled` is also told the share of the layers that have run.
   */
  forward(segments: readonly Segment[], cancelled?: (shareDone?: number) => boolean): Promise<boolean>;
  /**
   * The prediction head's likeliest `count` tokens after a sequence and its `next` token. It gives none without a head,
   * or unless the sequence's latest pass came just before. `onLogits` takes all the logits of each.
   */
  predict(state: Sequence, next: number, count: number, onLogits?: (logits: Float32Array) => void): Promise<number[]>;
  /** Ends the work that goes on between the first passes, so that a benchmark can leave it out. */
  finishLoading(): void;
  counters(): Counters;
  tiers(): TierReport;
  /** Times the passes that `work` runs. */
  profile(work: () => Promise<void>): Promise<Profile>;
  /** Writes the heat table, unless heat is off. It never throws: a failure is a notice. */
  saveHeat(): void;
  /** Saves heat and frees everything. */
  close(): Promise<void>;
}
