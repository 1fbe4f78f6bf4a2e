import type { Encoder } from "../quant/encoders.js";
import type { Arguments } from "./arguments.js";
import type { ExpertTable, ExpertWork, Routes, Routing, SortedChoices } from "./expert-operands.js";
import { MAX_EXPERTS, SCORINGS } from "./expert-operands.js";
import type { Matrix, ScaleGrid } from "./matrix.js";
import type { Span } from "./memory.js";
import type {
  Attending,
  CodebookSearch,
  DeltaRule,
  Gate,
  Indexing,
  KeySelection,
  KvCache,
  Operand,
  Planes,
  PooledKeys,
  Pooling,
  Product,
  StreamWeighing,
} from "./operands.js";
import {
  cacheRowValues,
  MAX_CHOSEN_GROUPS,
  MAX_HEAD_SIZE,
  MAX_INDEX_HEADS,
  MAX_SINKHORN_ROUNDS,
  MAX_STREAMS,
  quantizedWords,
} from "./operands.js";
import type { Tensor } from "./tensor.js";

const NO_WINDOW = 2 ** 31 - 1;
const MISSING_KEYS = "the keys are not all in the cache";

const divides = (part: number, whole: number): boolean => Number.isInteger(part) && whole % part === 0;

/** An input, and an output of its shape. */
const alike = (a: Arguments, x: Tensor, out: Tensor): Arguments => a.tensor(x).tensor(out, x.rows, x.cols);

function expertTable(a: Arguments, { addresses, chosen, rows, starts }: ExpertTable): Arguments {
  const experts = rows.cols;
  return a
    .tensor(rows, 1)
    .tensor(starts, 1, experts)
    .tensor(chosen, 1, experts + 1)
    .tensor(addresses, 1, 2 * experts);
}

/**
 * The kernels of a pass. Each entry declares a kernel's arguments and their shapes, and everything else derives from it:
 * the kernel's type, its call into the addon, its step in a recorded pass, and the checks before a card sees it. The
 * baseline defines what each computes.
 *
 * A row's result never depends on the other rows of a call, nor on the number of threads. An `out` may be the same
 * tensor as an input of its shape, except in `multiply`, `convolve`, `deltaRule`, `attend`, `attendPooled`,
 * `blend`, `combine`, `weighStreams` and `sumRows`.
 */
export const KERNELS = {
  quantize(a: Arguments, x: Tensor, planes: Planes, out: Tensor): void {
    a.require(planes === 1 || planes === 2, "a number is out of range");
    a.tensor(x).count(planes).tensor(out, x.rows, quantizedWords(x.cols, planes));
  },

  /** Fills the `tables` of an operand with codebooks. */
  tabulate(a: Arguments, input: Operand): void {
    a.require(input.tables !== undefined, "there are no tables to fill").tables(input);
  },

  /** GEMV for one token and GEMM for more, for several matrices as one job. */
  multiply(a: Arguments, products: readonly Product[]): void {
    a.count(products.length);
    for (const { matrix, input, selection, out } of products) {
      a.matrix(matrix).operand(input, matrix).optionalTensor(selection, 1);
      a.tensor(out, selection ? selection.cols : input.values.rows, matrix.rows);
    }
  },

  /** RMS norm of each run of `width` columns. `weight` repeats along the row. */
  norm(a: Arguments, x: Tensor, weight: Tensor, width: number, epsilon: number, out: Tensor): void {
    alike(a, x, out).tensor(weight, 1).count(width).real(epsilon);
    a.require(divides(width, x.cols) && divides(width, weight.cols));
  },

  /** x times xScale plus y times yScale, where the rows of y repeat. */
  mix(a: Arguments, x: Tensor, xScale: number, y: Tensor, yScale: number, out: Tensor): void {
    alike(a, x, out).tensor(y, y.rows, x.cols).real(xScale).real(yScale);
  },

  /** Gates each number of x. `gate` has x's shape or one column. */
  gate(a: Arguments, kind: Gate, gate: Tensor, x: Tensor, out: Tensor): void {
    alike(a, x, out)
      .tensor(gate, x.rows, gate.cols === 1 ? 1 : x.cols)
      .gate(kind);
  },

  /**
   * RoPE: turns pairs at the start of each run of `headSize` columns, in place. A row of `angles` is the cosines and then
   * the sines. Pair i is (2i, 2i + 1) when `adjacent`, and otherwise (i, i + pairs). The last run may be shorter.
   */
  rotate(a: Arguments, x: Tensor, angles: Tensor, headSize: number, adjacent: boolean): void {
    a.tensor(angles, x.rows).tensor(x).count(headSize).count(Number(adjacent));
    a.require(divides(2, angles.cols) && ((x.cols - 1) % headSize) + 1 >= angles.cols);
  },

  /** bound x tanh(x / bound) */
  softCap(a: Arguments, x: Tensor, bound: number, out: Tensor): void {
    alike(a, x, out)
      .real(bound)
      .require(bound > 0, "a number is out of range");
  },

  /** Subtracts each row's mean. */
  center(a: Arguments, x: Tensor, out: Tensor): void {
    alike(a, x, out);
  },

  /** For each of the `out.cols` runs of n columns, the root of |s| with the sign of s, where s = x · y / sqrt(n). */
  agreement(a: Arguments, x: Tensor, y: Tensor, out: Tensor): void {
    a.tensor(x).tensor(out, x.rows).tensor(y, x.rows, x.cols).require(divides(out.cols, x.cols));
  },

  /** With z = x + bias: exp(rate x softplus(z)), or given a `floor` below zero, exp(floor x σ(-rate x z)). */
  decay(a: Arguments, x: Tensor, bias: Tensor, rate: Tensor, out: Tensor, floor = 0): void {
    alike(a, x, out).tensor(bias, 1, x.cols).tensor(rate, 1, x.cols).real(floor);
  },

  /** Averages the runs of `out.cols` columns, by the softmax of probe · run / sqrt(mean(run²) + epsilon). */
  blend(a: Arguments, x: Tensor, probe: Tensor, epsilon: number, out: Tensor): void {
    a.tensor(x).tensor(out, x.rows, probe.cols).tensor(probe, 1).real(epsilon).require(divides(probe.cols, x.cols));
  },

  /** Takes x as n runs of `width` columns. Run j of `out` is the sum, in order of i, of weights[j x n + i] x run i. */
  combine(a: Arguments, x: Tensor, weights: Tensor, width: number, out: Tensor): void {
    a.tensor(x)
      .tensor(out, x.rows)
      .count(width)
      .require(divides(width, x.cols) && divides(width, out.cols));
    a.tensor(weights, x.rows, (x.cols / width) * (out.cols / width));
  },

  weighStreams(a: Arguments, logits: Tensor, weighing: StreamWeighing, out: Tensor): void {
    const { streams, scale, bias, rounds, epsilon } = weighing;
    alike(a, logits, out).tensor(scale, 1, logits.cols).tensor(bias, 1, logits.cols);
    a.count(streams).count(rounds).real(epsilon);
    a.require(streams <= MAX_STREAMS && rounds > 0 && rounds <= MAX_SINKHORN_ROUNDS, "a number is out of range");
    a.require(logits.cols === streams || logits.cols === streams * (streams + 2));
  },

  /** Chooses each token's top-k experts from its row of logits, and weighs them. Ties go to the lower index. */
  route(a: Arguments, logits: Tensor, routing: Routing, { experts, weights }: Routes): void {
    const { scoring = "softmax", bias, groups = { count: 1, kept: 1 }, renormalize, scale = 1 } = routing;
    a.tensor(logits).tensor(experts, logits.rows).tensor(weights, logits.rows, experts.cols);
    a.optionalTensor(bias, 1, logits.cols).count(SCORINGS.indexOf(scoring));
    a.count(groups.count)
      .count(groups.kept)
      .count(renormalize ? 1 : 0)
      .real(scale);
    a.optionalTensor(routing.expertScales, 1, logits.cols).optionalTensor(routing.given, logits.rows, experts.cols);
    a.require(logits.cols <= MAX_EXPERTS && divides(groups.count, logits.cols) && groups.kept <= groups.count);
    a.require(experts.cols <= (logits.cols / groups.count) * groups.kept);
  },

  /** Sorts the choices by expert, and notes them in the table. It misses if a chosen expert is not in memory. */
  findExperts(a: Arguments, experts: Tensor, table: ExpertTable, { tokens, resultRows }: SortedChoices): void {
    const choices = experts.rows * experts.cols;
    expertTable(a, table).tensor(experts).tensor(tokens, 1, choices).tensor(resultRows, 1, choices);
  },

  /**
   * Computes down(activation(gate(x), up(x))) for those experts that `findExperts` listed, that are in memory, and that
   * are not yet done. It misses if any is left, and is then called again once more of them have arrived.
   */
  experts(a: Arguments, table: ExpertTable, work: ExpertWork): void {
    const { format, activation, inputs, tokens, gates, hidden, results } = work;
    const outs = [gates, hidden.values, results];
    expertTable(a, table).gate(activation);
    for (const [part, shape] of format.shapes.entries()) {
      const isDown = part === 2;
      a.shape(shape)
        .operand(isDown ? hidden : inputs[part], shape)
        .optionalTensor(isDown ? undefined : tokens, 1);
      a.tensor(outs[part], tokens.cols, shape.rows).optionalTensor(format.biases?.[part], table.rows.cols, shape.rows);
    }
  },

  /** out[t] = the sum, in order of i, of weights[t, i] x x[rows[t x n + i]] */
  sumRows(a: Arguments, x: Tensor, rows: Tensor, weights: Tensor, out: Tensor): void {
    a.tensor(x)
      .tensor(out, weights.rows, x.cols)
      .tensor(weights)
      .tensor(rows, 1, weights.rows * weights.cols);
  },

  /** A causal filter per channel, then SiLU. `weight` is [taps, channels]; `history` holds the last taps - 1 inputs. */
  convolve(a: Arguments, x: Tensor, weight: Tensor, history: Tensor, out: Tensor): void {
    a.tensor(x)
      .tensor(weight, weight.rows, x.cols)
      .tensor(history, weight.rows - 1, x.cols)
      .tensor(out, x.rows, x.cols);
  },

  deltaRule(a: Arguments, { q, k, v, decay, beta, keyHeads, state }: DeltaRule, out: Tensor): void {
    const heads = beta.cols;
    const keySize = state.rows / heads;
    alike(a, q, k).tensor(v, q.rows, heads * state.cols);
    a.tensor(decay, q.rows, decay.cols === heads ? heads : state.rows)
      .tensor(beta, q.rows)
      .tensor(state);
    a.tensor(out, q.rows, v.cols).tensor(keyHeads, 1, heads);
    a.require(divides(keySize, q.cols) && keySize <= MAX_HEAD_SIZE);
  },

  /** Stores x, [tokens, heads x n], in the KV cache, from column `at` of each head's rows. */
  storeKeys(a: Arguments, x: Tensor, cache: KvCache, position: number, at: number): void {
    const { heads, capacity, groupSize = 1 } = cache;
    a.cache(cache, position, x.rows).count(groupSize).count(at).tensor(x);
    a.require(at + x.cols / heads <= cacheRowValues(cache) && divides(heads, x.cols) && x.rows <= capacity * groupSize);
  },

  /** Pools the group that each token ends. A token that ends none gets zeros. */
  poolKeys(a: Arguments, { cache, position, bias }: Pooling, out: Tensor): void {
    const { heads, keySize, valueSize, capacity } = cache;
    a.cache(cache, position, out.rows).tensor(bias, bias.rows, keySize).tensor(out);
    a.require(heads === 1 && valueSize === keySize && [out.cols, 2 * out.cols].includes(keySize));
    a.require(Math.min(position + 1, (bias.rows * keySize) / out.cols) + out.rows - 1 <= capacity, MISSING_KEYS);
  },

  /** Chooses the groups of keys with the highest scores. Ties go to the earlier group. */
  selectKeys(a: Arguments, { cache, position, queries, weights }: Indexing, { groups, groupSize }: KeySelection): void {
    const tokens = queries.rows;
    a.cache(cache, position, tokens).tensor(queries, tokens, weights.cols * cache.keySize);
    a.tensor(weights, weights.rows === 1 ? 1 : tokens)
      .tensor(groups, tokens)
      .count(groupSize);
    a.require(groupSize > 0 && cache.heads === 1);
    a.require(weights.cols <= MAX_INDEX_HEADS && groups.cols <= MAX_CHOSEN_GROUPS, "too many heads or groups");
    a.require(Math.floor((position + tokens) / groupSize) <= cache.capacity, MISSING_KEYS);
  },

  /** Causal attention over the KV cache: GQA, or MLA where a latent serves as key and value. */
  attend(a: Arguments, inputs: Attending, out: Tensor): void {
    const { cache, position, queries, scale, window = NO_WINDOW, sinks, selection } = inputs;
    const [tokens, heads] = [queries.rows, queries.cols / cache.keySize];
    a.cache(cache, position, tokens).count(window).real(scale).tensor(queries);
    a.require(divides(cache.heads * cache.keySize, queries.cols));
    a.optionalTensor(sinks, 1, heads).tensor(out, tokens, heads * cache.valueSize);
    a.optionalTensor(selection?.groups, tokens)
      .count(selection?.groupSize ?? 1)
      .require(selection?.groupSize !== 0);
    a.require(!selection || window === NO_WINDOW, "a selection is wrong within a window");
    a.require(scale > 0, "a number is out of range");
    a.require(window > 0 && Math.min(position + 1, window) + tokens - 1 <= cache.capacity, MISSING_KEYS);
  },

  /** Attention with one softmax over the keys of `inputs`, which has no selection, and the pooled ones. */
  attendPooled(a: Arguments, inputs: Attending, { cache, chosen }: PooledKeys, out: Tensor): void {
    const { position, queries, selection } = inputs;
    const { groupSize = 1 } = cache;
    KERNELS.attend(a, inputs, out);
    a.cache(cache, position, queries.rows).count(groupSize).optionalTensor(chosen, queries.rows);
    const sizes = ["heads", "keySize", "valueSize"] as const;
    a.require(!selection && groupSize > 0 && sizes.every((size): boolean => cache[size] === inputs.cache[size]));
    a.require(Math.floor((position + queries.rows) / groupSize) <= cache.capacity, MISSING_KEYS);
  },
};

export type KernelName = keyof typeof KERNELS;
export const KERNEL_NAMES = Object.keys(KERNELS) as KernelName[];

export type ArgumentsOf<Declaration> = Declaration extends (a: Arguments, ...args: infer Args) => void ? Args : never;

/** A kernel gives `false` when it misses, which is when it needs an expert that is not in memory. */
export type PassKernels = {
  [Name in keyof typeof KERNELS]: (...args: ArgumentsOf<(typeof KERNELS)[Name]>) => unknown;
};

/** One call of a kernel. */
export type KernelCall = {
  [Name in KernelName]: { readonly kernel: Name; readonly args: Parameters<PassKernels[Name]> };
}[KernelName];

type AnyKernel = (...args: unknown[]) => unknown;

export const listArguments = ({ kernel, args }: KernelCall, a: Arguments): void =>
  void (KERNELS[kernel] as AnyKernel)(a, ...args);

export const callKernel = (kernels: Partial<PassKernels>, { kernel, args }: KernelCall): unknown =>
  (kernels[kernel] as AnyKernel)(...args);

/** A table whose kernels all go to one function. */
export function kernelsCalling<Name extends KernelName = KernelName>(
  hear: (call: KernelCall) => unknown,
  names: readonly Name[] = KERNEL_NAMES as Name[],
): Pick<PassKernels, Name> {
  const entries = names.map((kernel: Name) => [kernel, (...args: unknown[]) => hear({ kernel, args } as KernelCall)]);
  return Object.fromEntries(entries);
}

/** Everything that a CPU backend computes: the kernels of a pass, and those that load and convert weights. */
export interface Kernels extends PassKernels {
  write(values: Float32Array | Int32Array, out: Tensor): void;
  /** The numbers of a tensor without gaps, valid until it is next written. */
  read(x: Tensor): Float32Array;

  /** Takes rows as a file stores them, `rowStride` bytes apart. With `scales`, the rows hold only their codes. */
  pack(source: Span, rowStride: number, out: Matrix, scales?: ScaleGrid): void;
  /** Takes plain numbers that are stored column by column. Within a column, the rows are `rowStride` bytes apart. */
  packColumns(source: Span, columnStride: number, rowStride: number, out: Matrix): void;
  /** Takes the cells and the row scales of a vector-quantised matrix, as a record stores them. */
  packCells(cells: Span, scales: Span, out: Matrix): void;
  /** Quantises a packed matrix of floats, and writes its rows as a file would store them. */
  encode(matrix: Matrix, encoder: Encoder, out: Span): void;
  /** zlib's CRC-32. */
  checksum(span: Span, bytes: number): number;
  /**
   * Encodes finite `vectors`, [n, 8], as the indices `cells`: stage s is `indexBits` bits from bit s x indexBits.
   * Every backend gives the same cells.
   */
  searchCodebooks(vectors: Tensor, search: CodebookSearch, cells: Tensor): void;
}
