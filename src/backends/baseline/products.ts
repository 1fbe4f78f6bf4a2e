import { decode } from "../../quant/encoding.js";
import type { Product } from "../kernels.js";
import { type Matrix, packedRowBytes, storedRowBytes } from "../matrix.js";
import { advance, bytesAt, type Span } from "../memory.js";
import { dot } from "./functions.js";

/** The baseline keeps rows as they are stored. */
export function pack(source: Span, rowStride: number, out: Matrix): void {
  const bytes = storedRowBytes(out);
  for (let row = 0; row < out.rows; row++) {
    bytesAt(advance(out, row * packedRowBytes(out)), bytes).set(bytesAt(advance(source, row * rowStride), bytes));
  }
}

/** A precision is a bound, and the baseline gains nothing by rounding, so it multiplies the values themselves. */
export function quantize(): void {}

export function multiply(products: readonly Product[]): void {
  for (const { matrix, input, selection, out } of products) {
    const tokens = Array.from({ length: out.rows }, (_: unknown, t: number): number => t);
    const inputs = tokens.map((t: number): Float32Array => input.values.floats(selection?.indices()[t] ?? t));
    const outputs = tokens.map((t: number): Float32Array => out.floats(t));
    const weights = new Float32Array(matrix.cols);
    for (let row = 0; row < matrix.rows; row++) {
      decode(matrix.encoding, matrix.region.views.data, matrix.offset + row * packedRowBytes(matrix), weights);
      for (const t of tokens) outputs[t][row] = dot(weights, inputs[t]);
    }
  }
}
