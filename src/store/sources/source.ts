import type { Kernels } from "../../backends/kernels.js";
import { type Matrix, type MatrixShape, scaleRowOf, storedRowBytes } from "../../backends/matrix.js";
import { advance, type Span } from "../../backends/memory.js";
import type { Scales, TensorLocation } from "../../formats/checkpoint.js";
import { scaleRowBytes } from "../../quant/scaled.js";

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
  /** `addresses` holds what was read, one for each extent. */
  pack(addresses: readonly Span[], out: Matrix, kernels: Kernels, work?: Span): void;
  sliceRows(first: number, count: number): MatrixSource;
}

/** Where the rows of a whole tensor lie. */
interface Layout extends Omit<MatrixShape, "rows"> {
  readonly file: string;
  readonly offset: number;
  readonly rowStride: number;
  readonly scales?: Scales & { readonly matrixRows: number };
}

/** Some rows of a tensor: of each `step` rows from `first`, the one at `phase`. */
export class StoredRows implements MatrixSource {
  readonly encoding: MatrixShape["encoding"];
  readonly cols: number;
  /** The rows, and then their scales if those lie apart. */
  readonly extents: readonly Extent[];

  constructor(
    private readonly layout: Layout,
    readonly rows: number,
    private readonly first = 0,
    private readonly step = 1,
    private readonly phase = 0,
  ) {
    const { encoding, cols, file, offset, rowStride, scales } = layout;
    this.encoding = encoding;
    this.cols = cols;
    this.extents = [{ file, offset: offset + first * rowStride, bytes: rows * step * rowStride }];
    if (!scales?.valueBytes) return;
    const from = this.scalesAt(scales, first);
    const end = this.scalesAt(scales, first + rows * step - 1) + scaleRowBytes(scales, cols);
    this.extents = [...this.extents, { file: scales.file, offset: scales.offset + from, bytes: end - from }];
  }

  get scales(): Scales | undefined {
    return this.layout.scales;
  }

  pack([codes, scalesPlace = codes]: readonly Span[], out: Matrix, kernels: Kernels): void {
    const { layout, first, step, phase } = this;
    const { rowStride, scales } = layout;
    const grid = scales && {
      ...scales,
      ...advance(scalesPlace, this.scalesAt(scales, first + phase) - this.scalesAt(scales, first)),
      firstRow: first + phase,
      rowStep: step,
    };
    kernels.pack(advance(codes, phase * rowStride), step * rowStride, out, grid);
  }

  sliceRows(first: number, count: number): StoredRows {
    return new StoredRows(this.layout, count, this.first + first * this.step, this.step, this.phase);
  }

  /** The even rows and the odd ones. Both have the same extents, which are read once when they are fetched together. */
  deinterleave(): [even: StoredRows, odd: StoredRows] {
    const { layout, rows, first, step, phase } = this;
    const half = (parity: number): StoredRows =>
      new StoredRows(layout, rows / 2, first, 2 * step, phase + parity * step);
    return [half(0), half(1)];
  }

  private scalesAt(scales: NonNullable<Layout["scales"]>, row: number): number {
    return scaleRowOf(scales, row) * scaleRowBytes(scales, this.cols);
  }
}

/** Rows that follow one another in a file. */
export function storedRows(shape: MatrixShape, file: string, offset: number): StoredRows {
  const { encoding, rows, cols } = shape;
  return new StoredRows({ encoding, cols, file, offset, rowStride: storedRowBytes(shape) }, rows);
}

/** A tensor as rows of `cols` values. The rows of a stack of matrices are counted through. */
export function tensorRows(tensor: TensorLocation, cols: number = tensor.shape.at(-1) ?? 1): StoredRows {
  const { encoding, file, offset, bytes, shape } = tensor;
  const rows = shape.reduce((a: number, b: number): number => a * b, 1) / cols;
  const scales = tensor.scales && { matrixRows: shape.at(-2) ?? 1, ...tensor.scales };
  return new StoredRows({ encoding, cols, file, offset, rowStride: bytes / rows, scales }, rows);
}
