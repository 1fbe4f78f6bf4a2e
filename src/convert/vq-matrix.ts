// From rows of weights to the cells and scales of a vector-quantised matrix.
import { floatToHalf, halfToFloat } from "../quant/half.js";
import { CELL_COLS, cellOffset, type VqPlace, type VqShape } from "../quant/vq.js";
import { VECTORS_AT_ONCE, type VqEncoder } from "./vq-encoder.js";

/** The longest row that the encoder has room for. */
export const MAX_VQ_COLS = VECTORS_AT_ONCE * CELL_COLS;
const LARGEST_SCALE = 65504;
/** About as far as a sum of entries reaches. Clipping a row's largest weight costs a model more than a coarser row. */
const REACH = 4.5;

/** Fills `out` with one row of a matrix. */
export type RowReader = (row: number, out: Float32Array) => void;

/** A row that no scale fits: it holds NaN or infinity, or is beyond the range of float16. */
export class UnscalableRow extends Error {}

/** Divides a row by its root mean square, or more if an outlier needs that, and returns the scale as a float16. */
export function normalizeRow(row: Float32Array): number {
  let squares = 0;
  let peak = 0;
  for (let i = 0; i < row.length; i++) {
    squares += row[i] * row[i];
    peak = Math.max(peak, Math.abs(row[i]));
  }
  const size = Math.max(Math.sqrt(squares / row.length), peak / REACH);
  if (!(size <= LARGEST_SCALE)) throw new UnscalableRow();
  const bits = floatToHalf(size);
  const inverse = bits === 0 ? 0 : 1 / halfToFloat(bits);
  for (let i = 0; i < row.length; i++) row[i] *= inverse;
  return bits;
}

/** Writes a matrix's cells and scales at `place`. Both of the encoder's codecs have cells of three bytes. */
export function encodeMatrix(encoder: VqEncoder, shape: VqShape, read: RowReader, out: DataView, place: VqPlace): void {
  const { encoding, rows, cols } = shape;
  const cellsPerRow = cols / CELL_COLS;
  const cellStride = cellOffset(shape, 0, 1);
  const rowsAtOnce = Math.floor(MAX_VQ_COLS / cols);
  const books = encoding.books();
  for (let first = 0; first < rows; first += rowsAtOnce) {
    const count = Math.min(rowsAtOnce, rows - first);
    for (let i = 0; i < count; i++) {
      const row = encoder.input.subarray(i * cols, (i + 1) * cols);
      read(first + i, row);
      out.setUint16(place.scalesAt + 2 * (first + i), normalizeRow(row), true);
    }
    const cells = encoder.search(count * cellsPerRow, books);
    for (let i = 0, cell = 0; i < count; i++) {
      for (
        let at = place.at + cellOffset(shape, first + i, 0);
        cell < (i + 1) * cellsPerRow;
        at += cellStride, cell++
      ) {
        out.setUint16(at, cells[cell], true);
        out.setUint8(at + 2, cells[cell] >> 16);
      }
    }
  }
}
