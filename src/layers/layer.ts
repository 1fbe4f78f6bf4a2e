import type { Routing } from "../backends/expert-operands.js";
import type { Gate, KvCache } from "../backends/operands.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { ExpertBank } from "../store/experts/bank.js";
import type { TableReader } from "../store/tables.js";

/** Name a part of every sequence's state. A layer gets them when it is built. */
export interface CacheId {
  readonly cache: number;
}
export interface TensorId {
  readonly tensor: number;
}

/** What the model remembers of one sequence. */
export interface LayerState {
  cache(id: CacheId): KvCache;
  tensor(id: TensorId): Tensor;
}

/** What a sequence's pictures change in a pass. */
export interface RunPictures {
  /** With M-RoPE, a token has a time, a row and a column, and each pair of a head turns by one of those axes. */
  readonly rope?: { positionsAt(index: number): number[]; axisOf(pair: number): number };
  /** Replaces the embeddings of the run's tokens that stand for pictures. */
  writeEmbeddings(run: Run, out: Tensor /* [the pass's tokens, hidden] */): void;
}

/** Consecutive rows of a pass that belong to one sequence. */
export interface Run {
  readonly firstRow: number;
  readonly rows: number;
  /** Of the first row. A layer may only hand it to a kernel, because in a recorded pass it counts from a cache's `origin`. */
  readonly position: number;
  readonly state: LayerState;
  /** Its wanted rows are the output matrix's input, in place of logits. */
  readonly skipsHead?: boolean;
  /** How many of its last rows are drafts, which must leave no trace in a state tensor until they are committed. */
  readonly drafts?: number;
  /** Only for filling inputs. */
  readonly pictures?: RunPictures;
}

/** The tokens of one pass, and the sequences that they continue, at their true positions. */
export interface PassTokens {
  readonly tokens: Int32Array;
  readonly runs: readonly Run[];
  /** For a prediction head: the hidden state before each token, [tokens, width]. */
  readonly hidden?: Float32Array;
}

/** Numbers that depend on a pass's tokens or positions. JavaScript writes them into the input block before it runs. */
export interface PassInput {
  readonly cols: number;
  fill(batch: PassTokens, out: Tensor /* [tokens, cols] */, tables: TableReader): Promise<void> | void;
  /** For an input that remembers tokens: the drafts that were accepted after the pass. */
  commit?(state: LayerState, accepted: Int32Array): void;
}

/** A router's logits, [tokens, experts], and how experts are chosen from them. */
export interface RouterScores {
  readonly logits: Tensor;
  readonly routing: Routing;
  /** What the router saw, and its logits for another such input, from which its choice can be guessed early. */
  readonly input: Tensor;
  score(input: Tensor, ops: Ops): Tensor;
}

/** Experts whose reads have begun. Other work can go before `finish`, which gives each token's weighted sum of them. */
export interface PendingExperts {
  finish(): Tensor;
}

/**
 * One trip through the model. Products and experts see all its rows together; layers with state see each run. Its
 * kernels are recorded and run later, so a layer never sees the numbers in a tensor.
 */
export interface Pass {
  readonly ops: Ops;
  readonly runs: readonly Run[];
  /** What a step leaves for later ones, beside the residual stream. */
  readonly carried?: Tensor;
  input(source: PassInput): Tensor;
  startExperts(bank: ExpertBank, activation: Gate, x: Tensor, scores: RouterScores): PendingExperts;
  /** Says how the first `rows` of a run's drafts enter its state, once they have been accepted. */
  onCommit(run: Run, commit: (ops: Ops, rows: number) => void): void;
}

/** A layer says what is computed. It does not know which backend runs it, or where its weights are. */
export interface Layer {
  forward(x: Tensor /* [tokens, hidden] */, pass: Pass): Tensor;
  /** Changes the state as `forward` would, and computes no result. */
  remember?(x: Tensor, pass: Pass): void;
}

/** Updates the residual stream in place. */
export interface Step {
  advance(stream: Tensor /* [tokens, width] */, pass: Pass): void;
  /** Takes the place of `advance` where nothing will read the stream again. */
  remember?(stream: Tensor, pass: Pass): void;
}

/** Runs a layer for the sake of its state alone. */
export function remember(layer: Layer, x: Tensor, pass: Pass): void {
  if (layer.remember) layer.remember(x, pass);
  else layer.forward(x, pass);
}

export const rowsOf = (x: Tensor, run: Run): Tensor => x.sliceRows(run.firstRow, run.rows);

/** Cuts runs into blocks for a ring, so that storing a block never overwrites a row that its first token still sees. */
export const inBlocks = (runs: readonly Run[], blockTokens: number): Run[] =>
  runs.flatMap(({ firstRow, rows, position, state }: Run): Run[] =>
    Array.from({ length: Math.ceil(rows / blockTokens) }, (_: unknown, block: number): Run => {
      const done = block * blockTokens;
      return { firstRow: firstRow + done, rows: Math.min(blockTokens, rows - done), position: position + done, state };
    }),
  );
