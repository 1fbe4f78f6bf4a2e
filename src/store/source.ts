import type { Kernels } from "../backends/kernels.js";
import { type Matrix, type MatrixShape, storedRowBytes } from "../backends/matrix.js";
import type { Span } from "../backends/memory.js";

/** Bytes in a file. */
export interface Extent {
  readonly file: string;
  readonly offset: number;
  readonly bytes: number;
}

/** A matrix as it lies in a file, and the way from there to memory. */
export interface MatrixSource extends MatrixShape {
  /** What must be read. */
  readonly extents: readonly Extent[];
  /** The memory that `pack` needs as `work`. Only the trunk's matrices may ask for any. */
  readonly workBytes?: number;
  /** `places` holds what was read, one for each extent. */
  pack(places: readonly Span[], out: Matrix, kernels: Kernels, work?: Span): void;
  sliceRows(first: number, count: number): MatrixSource;
}

/** Rows that follow one another in a file. */
export function storedRows(shape: MatrixShape, file: string, offset: number): MatrixSource {
  const { encoding, rows, cols } = shape;
  const rowBytes = storedRowBytes(shape);
  return {
    encoding,
    rows,
    cols,
    extents: [{ file, offset, bytes: rows * rowBytes }],
    pack: ([place]: readonly Span[], out: Matrix, kernels: Kernels): void => kernels.pack(place, rowBytes, out),
    sliceRows: (first: number, count: number): MatrixSource =>
      storedRows({ encoding, rows: count, cols }, file, offset + first * rowBytes),
  };
}
