import { type Encoding, encodedBytes } from "../quant/encoding.js";
import type { ScaleRow } from "../quant/scaled.js";
import { BLOCK_ROWS, indexBytes, isVq } from "../quant/vq.js";
import { roundUp, type Span } from "./memory.js";

/** Native kernels interleave this many rows, so a matrix is padded to, and loaded in, multiples of it. */
export const PANEL_ROWS = 16;

export interface MatrixShape {
  readonly encoding: Encoding;
  readonly rows: number;
  readonly cols: number;
}

/** Weights, [out, in], still in their encoding but in the order that the backend's `pack` left them. */
export interface Matrix extends MatrixShape, Span {}

/** The scales of a stack of matrices (see `Scales` in formats), from those of its row `firstRow` on. */
export interface ScaleGrid extends ScaleRow, Span {
  readonly blockRows: number;
  readonly matrixRows: number;
  /** The rows that are being packed are `firstRow`, `firstRow + rowStep`, and so on. */
  readonly firstRow: number;
  readonly rowStep: number;
}

/** The row of scales that a row of the stack uses. */
export const scaleRowOf = (
  { blockRows, matrixRows }: Pick<ScaleGrid, "blockRows" | "matrixRows">,
  row: number,
): number =>
  Math.floor(row / matrixRows) * Math.ceil(matrixRows / blockRows) + Math.floor((row % matrixRows) / blockRows);

/** Whether its products can use quantised activations. */
export const takesPlanes = ({ encoding }: MatrixShape): boolean => encoding.blockValues > 1 && !encoding.floatCodes;

export const storedRowBytes = (shape: MatrixShape): number => encodedBytes(shape.encoding, shape.cols);
export const storedBytes = (shape: MatrixShape): number => shape.rows * storedRowBytes(shape);

/** Plain numbers are padded to whole 32-bit words; blocks need no padding. */
export const packedRowBytes = (shape: MatrixShape): number =>
  shape.encoding.blockValues > 1 ? storedRowBytes(shape) : roundUp(storedRowBytes(shape), 4);

/** The room that a matrix needs, on any backend. A vector-quantised one has its cells, and then its row scales. */
export const packedBytes = (shape: MatrixShape): number =>
  isVq(shape)
    ? indexBytes(shape) + 2 * roundUp(shape.rows, BLOCK_ROWS)
    : roundUp(shape.rows, PANEL_ROWS) * packedRowBytes(shape);

export const placeMatrix = ({ encoding, rows, cols }: MatrixShape, { region, offset }: Span): Matrix => ({
  encoding,
  rows,
  cols,
  region,
  offset,
});

/** Some rows of a matrix. `first` must be a multiple of PANEL_ROWS. */
export function matrixRows(matrix: Matrix, first: number, rows: number): Matrix {
  if (first % PANEL_ROWS !== 0 || first + rows > matrix.rows) throw new RangeError("These rows do not start a panel.");
  return { ...matrix, rows, offset: matrix.offset + first * packedRowBytes(matrix) };
}
