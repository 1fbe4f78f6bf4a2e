import type { Encoding } from "../../quant/encoding.js";
import type { KernelCall } from "../kernels.js";
import { type Matrix, takesPlanes } from "../matrix.js";
import type { Region } from "../memory.js";
import { type KvCache, type Operand, type Planes, type Product, quantizedWords } from "../operands.js";
import type { Tensor } from "../tensor.js";
import type { CardCall } from "./device.js";
import type { NoiseLayout } from "./noise-layout.js";

/** Calls whose outputs must agree within `bound`, relative L2. */
export interface Trial {
  readonly name: string;
  readonly bound: number;
  /**
   * The CPU's products are made with no `planes`, so that its own rounding does not count against the card. The CPU's
   * calls must be its own kernels, and `card` is the region that its inputs are copied to.
   */
  calls(on: NoiseLayout, planes: Planes, card: Region): CardCall[];
}

/** It looks for broken kernels, and so leaves room for a driver's coarser `exp` and its rounding to float16. */
export const FLOAT_BOUND = 1e-4;
const HALF_BOUND = 3e-3;
/** By planes. */
const PRODUCT_BOUNDS = [FLOAT_BOUND, 0.05, 1e-3];
/** A card has kernels for one row, for a few and for many. */
const ROW_COUNTS = [1, 3, 33];

export const result = (on: NoiseLayout, rows: number, cols: number): Tensor => on.output(on.scratch(rows, cols));

export const productTrial = (encoding: Encoding, planes: Planes): Trial => ({
  name: `${encoding.name} products`,
  bound: PRODUCT_BOUNDS[planes],
  calls(on: NoiseLayout, used: Planes): KernelCall[] {
    const matrix: Matrix = on.matrix(encoding, 40, encoding.blockValues === 1 ? 160 : 512);
    const [values, codebooks] = [on.input(2, matrix.cols), on.codebooks(matrix)];
    const room = on.scratch(values.rows, quantizedWords(values.cols, planes));
    const quantized = used > 0 && !codebooks && takesPlanes(matrix) ? room : undefined;
    const input: Operand = { values, planes: quantized || codebooks ? used : 0, quantized, codebooks };
    const products = ROW_COUNTS.map((rows: number): Product => {
      const selection = on.indices(...Array.from({ length: rows }, (_: unknown, row: number): number => (row + 1) % 2));
      return { matrix, input, selection, out: result(on, rows, matrix.rows) };
    });
    const calls = products.map((product: Product): KernelCall => ({ kernel: "multiply", args: [[product]] }));
    return quantized ? [{ kernel: "quantize", args: [values, used, quantized] }, ...calls] : calls;
  },
});

function attention(on: NoiseLayout, valueBytes: number): KernelCall[] {
  const [keys, size] = [300, 32];
  const shape = { heads: 1, keySize: size, valueAt: 0, valueSize: size, capacity: keys, valueBytes };
  const cache = { ...shape, ...on.reserve(keys * size * valueBytes) };
  const ofTokens = (tokens: number): KernelCall => ({
    kernel: "attend",
    args: [
      { cache, position: keys - tokens, queries: on.input(tokens, 2 * size), scale: 1 },
      result(on, tokens, 2 * size),
    ],
  });
  return [{ kernel: "storeKeys", args: [on.input(keys, size), cache, 0, 0] }, ...ROW_COUNTS.map(ofTokens)];
}

/** Pools keys in overlapping groups, and attends to the results beside a window of single keys. */
function pooledKeys(on: NoiseLayout): KernelCall[] {
  const [tokens, size, groupSize] = [12, 32, 4];
  const cacheOf = (keySize: number, valueAt: number, capacity: number): KvCache => {
    const shape = { heads: 1, keySize, valueAt, valueSize: keySize, capacity, valueBytes: 4 };
    return { ...shape, ...on.reserve(4 * capacity * (valueAt + keySize)) };
  };
  const [ring, single, grouped] = [cacheOf(2 * size, 2 * size, tokens), cacheOf(size, 0, tokens), cacheOf(size, 0, 3)];
  const inputs = { cache: single, position: 0, queries: on.input(tokens, 2 * size), scale: 1, window: 3 };
  return [
    { kernel: "storeKeys", args: [on.input(tokens, 4 * size), ring, 0, 0] },
    {
      kernel: "poolKeys",
      args: [{ cache: ring, position: 0, bias: on.input(groupSize, 2 * size) }, result(on, tokens, size)],
    },
    { kernel: "storeKeys", args: [on.input(tokens, size), single, 0, 0] },
    { kernel: "storeKeys", args: [on.input(grouped.capacity, size), grouped, 0, 0] },
    { kernel: "attendPooled", args: [inputs, { cache: { ...grouped, groupSize } }, result(on, tokens, 2 * size)] },
  ];
}

function deltaRule(on: NoiseLayout): KernelCall[] {
  const [tokens, heads, size] = [3, 2, 32];
  const [q, k, v] = [on.input(tokens, size), on.input(tokens, size, -0.2, 0.2), on.input(tokens, heads * size)];
  const gates = { decay: on.input(tokens, heads, 0.5, 1), beta: on.input(tokens, heads) };
  const inputs = { q, k, v, ...gates, keyHeads: on.indices(0, 0), state: on.output(on.input(heads * size, size)) };
  return [{ kernel: "deltaRule", args: [inputs, result(on, tokens, v.cols)] }];
}

const [ROWS, COLS] = [3, 320];
const rows = (on: NoiseLayout): Tensor => on.input(ROWS, COLS);
const row = (on: NoiseLayout, cols = COLS): Tensor => on.input(1, cols);
const out = (on: NoiseLayout, cols = COLS): Tensor => result(on, ROWS, cols);

const SINGLE_CALLS: Record<string, (on: NoiseLayout) => KernelCall> = {
  norm: (on) => ({ kernel: "norm", args: [rows(on), row(on), COLS, 1e-6, out(on)] }),
  mix: (on) => ({ kernel: "mix", args: [rows(on), 0.5, row(on), 2, out(on)] }),
  gate: (on) => ({ kernel: "gate", args: ["silu", rows(on), rows(on), out(on)] }),
  rotate: (on) => ({ kernel: "rotate", args: [on.output(rows(on)), on.input(ROWS, 32), 64, false] }),
  softCap: (on) => ({ kernel: "softCap", args: [rows(on), 0.5, out(on)] }),
  center: (on) => ({ kernel: "center", args: [on.input(ROWS, COLS, 0, 1), out(on)] }),
  agreement: (on) => ({
    kernel: "agreement",
    args: [on.input(ROWS, COLS, 0, 1), on.input(ROWS, COLS, 0, 1), out(on, 4)],
  }),
  decay: (on) => ({ kernel: "decay", args: [rows(on), row(on), on.input(1, COLS, -1, 0), out(on)] }),
  blend: (on) => ({ kernel: "blend", args: [rows(on), row(on, 64), 1e-6, out(on, 64)] }),
  combine: (on) => ({ kernel: "combine", args: [rows(on), on.input(ROWS, 16), COLS / 4, out(on)] }),
  weighStreams: (on) => {
    const weighing = { streams: 4, scale: row(on, 24), bias: row(on, 24), rounds: 3, epsilon: 1e-6 };
    return { kernel: "weighStreams", args: [on.input(ROWS, 24), weighing, out(on, 24)] };
  },
  sumRows: (on) => ({ kernel: "sumRows", args: [rows(on), on.indices(2, 0, 1, 1, 0, 2), on.input(ROWS, 2), out(on)] }),
  convolve: (on) => ({ kernel: "convolve", args: [rows(on), on.input(4, COLS), on.output(rows(on)), out(on)] }),
};

/** Everything but products. */
export const LAYER_TRIALS: readonly Trial[] = [
  ...Object.entries(SINGLE_CALLS).map(
    ([name, call]): Trial => ({ name, bound: FLOAT_BOUND, calls: (on) => [call(on)] }),
  ),
  { name: "deltaRule", bound: FLOAT_BOUND, calls: deltaRule },
  { name: "attention over float16", bound: HALF_BOUND, calls: (on) => attention(on, 2) },
  { name: "attention over float32", bound: FLOAT_BOUND, calls: (on) => attention(on, 4) },
  { name: "pooled keys", bound: FLOAT_BOUND, calls: pooledKeys },
];
