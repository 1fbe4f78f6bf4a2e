// The kinds of arguments that kernels take, beside tensors and matrices.

import type { Codebooks } from "./codebooks.js";
import type { Matrix } from "./matrix.js";
import type { Span } from "./memory.js";
import { roundUp } from "./memory.js";
import type { Tensor } from "./tensor.js";

/** Byte planes per activation: none for float32, two for 16 bits, one for 8 bits. */
export type Planes = 0 | 1 | 2;

/** Activations are quantised in groups of this many, each with a header of four words. */
export const GROUP = 32;
/** Zeros pad a quantised row to a multiple of this, so that a partial block of weights can be multiplied whole. */
const PADDED_COLUMNS = 128;
export const quantizedWords = (cols: number, planes: Planes): number =>
  (roundUp(cols, PADDED_COLUMNS) / GROUP) * (4 + (planes * GROUP) / 4);

/** The input of products. A backend may use the rounded copy, or be more exact and use the values. */
export interface Operand {
  readonly values: Tensor;
  readonly planes: Planes;
  readonly quantized?: Tensor;
  /** Those of the vector-quantised matrices that it is for. `planes` is then the bytes of an integer table's entry. */
  readonly codebooks?: Codebooks;
  /** Each codebook entry times the values, for many products to share. Without them each makes its own, alike. */
  readonly tables?: Tensor;
}

/** out = input x matrix transposed. */
export interface Product {
  readonly matrix: Matrix;
  readonly input: Operand;
  /** Indices: the input row of each output row. Without it they are the same. */
  readonly selection?: Tensor;
  readonly out: Tensor;
}

/** How a gate g acts on a value u. The plain ones are silu(g) u, σ(g) u, and gelu(g) u in GELU's tanh form. */
export type Gate = "silu" | "sigmoid" | "gelu" | Situ | ClampedSwiglu | LimitedSwiglu;

/** b tanh(g / b) σ(g) x c tanh(u / c), where b bounds the gate and c the value. */
interface Situ {
  readonly kind: "situ";
  readonly gateBound: number;
  readonly valueBound: number;
}

/** g σ(sharpness g) (u + 1), once g is held below `limit`, and u within it on both sides. */
interface ClampedSwiglu {
  readonly kind: "clamped";
  readonly limit: number;
  readonly sharpness: number;
}

/** silu(g) u, once g is held below `limit`, and u within it on both sides. */
interface LimitedSwiglu {
  readonly kind: "limited";
  readonly limit: number;
}

/** The numbers that every backend's kernels give to the kinds. */
export const GATE_KINDS = { silu: 0, sigmoid: 1, situ: 2, clamped: 3, limited: 4, gelu: 5 } as const;

/** A gate as the `gate_function` of native/kernels/table.h. A parameter that its kind lacks is 1. */
export function gateNumbers(gate: Gate): [kind: number, first: number, second: number] {
  if (typeof gate === "string") return [GATE_KINDS[gate], 1, 1];
  if (gate.kind === "situ") return [GATE_KINDS.situ, gate.gateBound, gate.valueBound];
  return [GATE_KINDS[gate.kind], gate.limit, gate.kind === "clamped" ? gate.sharpness : 1];
}

/** The most numbers that a key or a value may have. */
export const MAX_HEAD_SIZE = 1024;

export interface KvShape {
  readonly heads: number;
  readonly keySize: number;
  /** Where the value starts in a row: after the key, or at 0 where a latent serves as both. */
  readonly valueAt: number;
  readonly valueSize: number;
}

/** Laid out [heads, capacity, row]. Position p is in row p modulo the capacity. */
export interface KvCache extends KvShape, Span {
  readonly capacity: number;
  /** 2 for float16, 4 for float32. */
  readonly valueBytes: number;
  /** For a cache with one row for each group of this many positions. Only a group's last token is stored. */
  readonly groupSize?: number;
  /**
   * One index, which is added to every position that a call names. A recorded pass keeps its sequence's position there,
   * so that the same calls serve every token.
   */
  readonly origin?: Tensor;
}

/** A call's position, counted from the start of the sequence. */
export const positionIn = ({ origin }: KvCache, position: number): number => position + (origin?.indices()[0] ?? 0);

/** The rows of x that a cache stores, and the cache's row for the first of them. */
export function rowsToStore(x: Tensor, cache: KvCache, position: number): { rows?: Tensor; first: number } {
  const { groupSize = 1 } = cache;
  const start = positionIn(cache, position);
  const firstEnd = groupSize - 1 - (start % groupSize);
  return {
    rows: firstEnd < x.rows ? x.everyNthRow(firstEnd, groupSize) : undefined,
    first: Math.floor(start / groupSize),
  };
}

export const cacheRowValues = (shape: KvShape): number => Math.max(shape.keySize, shape.valueAt + shape.valueSize);

/** Some of the keys before each token, taken in groups of `groupSize` consecutive positions. */
export interface KeySelection {
  /**
   * Indices, [tokens, n]: the chosen groups, in rising order. A token with at most n whole groups behind it sees them
   * all, and its row is unused. Every token also sees the group that it has left unfinished.
   */
  readonly groups: Tensor;
  readonly groupSize: number;
}

/** A group's score is the sum over heads of weight x max(0, query · key). */
export interface Indexing {
  /** One head, with a row for each group. */
  readonly cache: KvCache;
  /** The position of the first query. */
  readonly position: number;
  /** [tokens, heads x keySize] */
  readonly queries: Tensor;
  /** [tokens, heads], or one row for all. */
  readonly weights: Tensor;
}

/** The limits of `selectKeys`, in heads and in chosen groups. */
export const MAX_INDEX_HEADS = 96;
export const MAX_CHOSEN_GROUPS = 16384;

export interface Attending {
  readonly cache: KvCache;
  /** The position of the first query. The keys up to the last query's are already stored. */
  readonly position: number;
  /** [tokens, heads x keySize]. Consecutive heads share a KV head. */
  readonly queries: Tensor;
  readonly scale: number;
  /** How many keys a query sees, its own included. Without it, all so far. */
  readonly window?: number;
  /** [1, heads]: a score per head that joins the softmax and has no value. */
  readonly sinks?: Tensor;
  /** Cannot be combined with a window. */
  readonly selection?: KeySelection;
}

/** Keys that each stand for a group of positions, which a token sees from the group's last position on. */
export interface PooledKeys {
  /** Of the same shape as the cache of single keys, but with a `groupSize`. */
  readonly cache: KvCache;
  /** Indices, [tokens, n]: the chosen rows, in rising order. Without them, or with at most n rows so far, all are seen. */
  readonly chosen?: Tensor;
}

/** For each column, an average over a group of positions, weighted by the softmax of their scores. */
export interface Pooling {
  /**
   * One head, which may be a ring. A row's key is what is averaged, and its value is the scores. Where they are twice as
   * wide as the result, a group takes the second half of its own rows and the first half of the previous group's.
   */
  readonly cache: KvCache;
  /** Of the first token. The rows up to the last token's are already stored. */
  readonly position: number;
  /** [groupSize, keySize]: added to the scores, by a token's place in its group. */
  readonly bias: Tensor;
}

/**
 * Turns logits into the weights of a connection between n residual streams. With z = logit x scale + bias, a row has n
 * weights for reading, σ(z) + ε. It may go on with n for writing, 2 σ(z), and a matrix [from, to] that mixes the streams.
 * That is a softmax of each row plus ε, whose columns and rows are then divided by their sums plus ε, in turn (Sinkhorn).
 * The result has the matrix transposed, as `combine` takes it.
 */
export interface StreamWeighing {
  readonly streams: number;
  /** Both have one row, as wide as the logits. */
  readonly scale: Tensor;
  readonly bias: Tensor;
  /** How often the columns are divided. The rows are divided between those times. */
  readonly rounds: number;
  readonly epsilon: number;
}

export const MAX_STREAMS = 16;
export const MAX_SINKHORN_ROUNDS = 1000;

export interface DeltaRule {
  /** Both [tokens, keyHeads x keySize]. */
  readonly q: Tensor;
  readonly k: Tensor;
  /** [tokens, heads x valueSize] */
  readonly v: Tensor;
  /** The factor that the state keeps: [tokens, heads], or [tokens, heads x keySize] for one per key channel. */
  readonly decay: Tensor;
  /** [tokens, heads], before the sigmoid. */
  readonly beta: Tensor;
  /** Indices: the key head of each head. */
  readonly keyHeads: Tensor;
  /** [heads x keySize, valueSize], updated in place. */
  readonly state: Tensor;
}

/** The search for the sum of one entry from each stage's codebook that lies nearest to a vector. */
export interface CodebookSearch {
  /** [stages x 2^indexBits, 8] */
  readonly books: Tensor;
  /** At most 4 stages of 5 to 8 bits, and 24 bits in all. */
  readonly stages: number;
  readonly indexBits: number;
  /** The partial sums that go on from each stage to the next: at most 16. */
  readonly beam: number;
}

export const operandRows = (
  { values, planes, quantized, codebooks }: Operand,
  first: number,
  count: number,
): Operand => ({
  values: values.sliceRows(first, count),
  planes,
  codebooks,
  quantized: quantized?.sliceRows(first, count),
});
