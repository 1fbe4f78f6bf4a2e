import { crc32 } from "node:zlib";
import { type Encoder, encodeBlock } from "../../quant/encoders.js";
import { decode } from "../../quant/encoding.js";
import { codeBytes, gatherBlocks, scaleRowBytes } from "../../quant/scaled.js";
import { decodeVqRow, indexBytes, isVq, type VqShape } from "../../quant/vq.js";
import { type Matrix, packedRowBytes, type ScaleGrid, scaleRowOf, storedRowBytes } from "../matrix.js";
import { advance, bytesAt, type Span } from "../memory.js";
import type { Product } from "../operands.js";
import { dot } from "./functions.js";

function scalesOfRow(grid: ScaleGrid, row: number, cols: number): Uint8Array {
  const bytes = scaleRowBytes(grid, cols);
  const before = scaleRowOf(grid, grid.firstRow + row * grid.rowStep) - scaleRowOf(grid, grid.firstRow);
  return bytesAt(advance(grid, before * bytes), bytes);
}

/** The baseline keeps rows as runs of stored blocks. */
export function pack(source: Span, rowStride: number, out: Matrix, scales?: ScaleGrid): void {
  const bytes = storedRowBytes(out);
  for (let row = 0; row < out.rows; row++) {
    const from = bytesAt(advance(source, row * rowStride), scales ? codeBytes(out.encoding, out.cols) : bytes);
    const to = bytesAt(advance(out, row * packedRowBytes(out)), bytes);
    if (scales) gatherBlocks(out.encoding, from, scalesOfRow(scales, row, out.cols), scales, to);
    else to.set(from);
  }
}

export function packColumns(source: Span, columnStride: number, rowStride: number, out: Matrix): void {
  const {
    rows,
    cols,
    encoding: { blockBytes },
  } = out;
  const from = bytesAt(source, (cols - 1) * columnStride + (rows - 1) * rowStride + blockBytes);
  for (let row = 0; row < rows; row++) {
    const to = bytesAt(advance(out, row * packedRowBytes(out)), cols * blockBytes);
    for (let at = 0; at < to.length; at++) {
      to[at] = from[Math.floor(at / blockBytes) * columnStride + row * rowStride + (at % blockBytes)];
    }
  }
}

export function packCells(cells: Span, scales: Span, out: Matrix): void {
  const bytes = indexBytes(out as Matrix & VqShape);
  bytesAt(out, bytes).set(bytesAt(cells, bytes));
  bytesAt(advance(out, bytes), 2 * out.rows).set(bytesAt(scales, 2 * out.rows));
}

/** One row of a matrix that the baseline packed. */
export function decodeRow(matrix: Matrix, row: number, out: Float32Array): void {
  const { encoding, region, offset } = matrix;
  if (!isVq(matrix)) decode(encoding, region.views.data, offset + row * packedRowBytes(matrix), out);
  else decodeVqRow(matrix, region.views.data, { at: offset, scalesAt: offset + indexBytes(matrix) }, row, out);
}

export function encode(matrix: Matrix, encoder: Encoder, out: Span): void {
  const { blockValues, blockBytes } = encoder.encoding;
  const weights = new Float32Array(matrix.cols);
  for (let row = 0, at = out.offset; row < matrix.rows; row++) {
    decode(matrix.encoding, matrix.region.views.data, matrix.offset + row * packedRowBytes(matrix), weights);
    for (let col = 0; col < matrix.cols; col += blockValues, at += blockBytes) {
      encodeBlock(encoder, weights.subarray(col, col + blockValues), out.region.views.data, at);
    }
  }
}

/** A precision is a bound, and the baseline gains nothing by rounding, so it multiplies the values themselves. */
export function quantize(): void {}

/** The same goes for tables: the baseline decodes each row. */
export function tabulate(): void {}

export const checksum = (span: Span, bytes: number): number => crc32(bytesAt(span, bytes));

export function multiply(products: readonly Product[]): void {
  for (const { matrix, input, selection, out } of products) {
    const tokens = Array.from({ length: out.rows }, (_: unknown, t: number): number => t);
    const inputs = tokens.map((t: number): Float32Array => input.values.floats(selection?.indices()[t] ?? t));
    const outputs = tokens.map((t: number): Float32Array => out.floats(t));
    const weights = new Float32Array(matrix.cols);
    for (let row = 0; row < matrix.rows; row++) {
      decodeRow(matrix, row, weights);
      for (const t of tokens) outputs[t][row] = dot(weights, inputs[t]);
    }
  }
}
