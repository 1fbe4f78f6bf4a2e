// What the microbenchmark times. Shapes are Qwen3.6-35B-A3B's.
import type { KernelCall } from "../../src/backends/kernels.js";
import { type Matrix, type MatrixShape, packedBytes } from "../../src/backends/matrix.js";
import type { Span } from "../../src/backends/memory.js";
import type { Product } from "../../src/backends/operands.js";
import { Tensor } from "../../src/backends/tensor.js";
import type { Encoding } from "../../src/quant/encoding.js";
import { ENCODINGS } from "../../src/quant/encodings.js";
import type { Stand } from "./stand.js";

const { F32, Q4_K, Q6_K, Q8_0 } = ENCODINGS;
export const HIDDEN = 2048;
const EXPERT_WIDTH = 512;

/** Like calls on different memory, of which each moves `bytes` of weights, keys or state. */
export interface Workload {
  readonly calls: readonly KernelCall[];
  readonly bytes: number;
}

const bytesOf = (shapes: readonly MatrixShape[]): number => shapes.reduce((sum, shape) => sum + packedBytes(shape), 0);
const shape = (encoding: Encoding, rows: number, cols = HIDDEN): MatrixShape => ({ encoding, rows, cols });

/** Matrices on one input. */
export function products(stand: Stand, shapes: readonly MatrixShape[], tokens: number): Workload {
  const input = stand.operand(tokens, shapes[0]);
  const outs = shapes.map(({ rows }: MatrixShape): Tensor => stand.tensor(tokens, rows));
  const ofMatrix = (matrix: Matrix, i: number): Product => ({ matrix, input, out: outs[i] });
  const calls = stand.matrices(shapes).map((set): KernelCall => ({ kernel: "multiply", args: [set.map(ofMatrix)] }));
  return { calls, bytes: bytesOf(shapes) };
}

/** So many matrices, each of which picks `rowsEach` of the tokens. */
function experts(stand: Stand, each: MatrixShape, count: number, tokens: number, rowsEach: number): Workload {
  const input = stand.operand(tokens, each);
  const selection = stand.indices(count * rowsEach, (i: number): number => (i * 31) % tokens);
  const out = stand.tensor(count * rowsEach, each.rows);
  const ofMatrix = (matrix: Matrix, i: number): Product => ({
    matrix,
    input,
    selection: selection.sliceColumns(i * rowsEach, rowsEach),
    out: out.sliceRows(i * rowsEach, rowsEach),
  });
  const shapes = Array<MatrixShape>(count).fill(each);
  const calls = stand.matrices(shapes).map((set): KernelCall => ({ kernel: "multiply", args: [set.map(ofMatrix)] }));
  return { calls, bytes: bytesOf(shapes) };
}

function deltaRule(stand: Stand, tokens: number): Workload {
  const [heads, size] = [32, 128];
  const [k, v, beta] = [(heads / 2) * size, heads * size, heads].map((cols: number) => stand.input(tokens, cols));
  const inputs = { q: k, k, v, beta, decay: beta, keyHeads: stand.indices(heads, (head: number): number => head >> 1) };
  const out = stand.tensor(tokens, v.cols);
  const stateBytes = heads * size * size * 4;
  const ofState = (span: Span): KernelCall => ({
    kernel: "deltaRule",
    args: [{ ...inputs, state: Tensor.at(span, heads * size, size) }, out],
  });
  return { calls: stand.places(stateBytes).map(ofState), bytes: 2 * stateBytes };
}

function attention(stand: Stand, keys: number, tokens: number): Workload {
  const layout = { heads: 2, keySize: 256, valueAt: 256, valueSize: 256, capacity: keys, valueBytes: 2 };
  const [queries, out] = [stand.input(tokens, 16 * 256), stand.tensor(tokens, 16 * 256)];
  const bytes = keys * 2 * 512 * 2;
  const ofCache = (span: Span): KernelCall => ({
    kernel: "attend",
    args: [{ cache: { ...layout, ...span }, position: keys - tokens, queries, scale: 1 / 16 }, out],
  });
  return { calls: stand.places(bytes).map(ofCache), bytes };
}

function norm(stand: Stand, tokens: number): Workload {
  const [x, out] = [stand.input(tokens, HIDDEN), stand.tensor(tokens, HIDDEN)];
  return {
    calls: [{ kernel: "norm", args: [x, stand.input(1, HIDDEN), HIDDEN, 1e-6, out] }],
    bytes: 8 * tokens * HIDDEN,
  };
}

/** By name, the parts of a model's layers. */
export function layerParts(stand: Stand): Record<string, () => Workload> {
  const [prompt, many, keys] = [512, 128, 32768].map((size: number): number => size / stand.shrink);
  const deltaNet = [shape(Q6_K, 8192), shape(Q4_K, 4096), shape(Q8_0, 32), shape(Q8_0, 32)];
  const [up, down] = [shape(Q4_K, EXPERT_WIDTH), shape(Q6_K, HIDDEN, EXPERT_WIDTH)];
  const ofOneToken = (shapes: MatrixShape[]) => (): Workload => products(stand, shapes, 1);
  return {
    "experts, gate and up: 16 x Q4_K 512 x 2048": (): Workload => experts(stand, up, 16, 1, 1),
    "experts, down: 8 x Q6_K 2048 x 512": (): Workload => experts(stand, down, 8, 8, 1),
    [`experts of a prompt: ${many} x Q4_K 512 x 2048, 16 rows each`]: (): Workload =>
      experts(stand, up, many, prompt, 16),
    "delta net inputs: a list of unlike matrices": ofOneToken(deltaNet.slice(stand.shrink > 1 ? 1 : 0)),
    "output projection: Q4_K 2048 x 4096": ofOneToken([shape(Q4_K, HIDDEN, 4096)]),
    "small: Q4_K 512 x 2048": ofOneToken([up]),
    "small: F32 256 x 2048": ofOneToken([shape(F32, 256)]),
    "small: Q8_0 32 x 2048": ofOneToken([shape(Q8_0, 32)]),
    "small: F32 1 x 2048": ofOneToken([shape(F32, 1)]),
    "norm, 1 token": (): Workload => norm(stand, 1),
    [`norm, ${prompt} tokens`]: (): Workload => norm(stand, prompt),
    [`attend, 1 token over ${keys / 32} keys`]: (): Workload => attention(stand, keys / 32, 1),
    [`attend, 1 token over ${keys} keys`]: (): Workload => attention(stand, keys, 1),
    [`attend, ${prompt} tokens over ${keys / 8} keys`]: (): Workload => attention(stand, keys / 8, prompt),
    // These come last, because they overwrite the pool.
    "deltaRule, 1 token": (): Workload => deltaRule(stand, 1),
    [`deltaRule, ${prompt} tokens`]: (): Workload => deltaRule(stand, prompt),
  };
}
