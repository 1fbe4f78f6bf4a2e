import type { Region, Span } from "./memory.js";

/** A two-dimensional view of 32-bit numbers: floats, unless a kernel says that it takes indices. */
export class Tensor implements Span {
  constructor(
    readonly region: Region,
    readonly offset: number,
    readonly rows: number,
    readonly cols: number,
    /** Numbers from the start of one row to the start of the next. */
    readonly stride: number = cols,
  ) {}

  static at(span: Span, rows: number, cols: number): Tensor {
    return new Tensor(span.region, span.offset, rows, cols);
  }

  sliceRows(first: number, count: number): Tensor {
    if (first === 0 && count === this.rows) return this;
    checkRange(first, count, this.rows);
    return new Tensor(this.region, this.offset + first * this.stride * 4, count, this.cols, this.stride);
  }

  sliceColumns(first: number, count: number): Tensor {
    checkRange(first, count, this.cols);
    return new Tensor(this.region, this.offset + first * 4, this.rows, count, this.stride);
  }

  /** Row `first`, and every `step`th after it. */
  everyNthRow(first: number, step: number): Tensor {
    const rest = this.sliceRows(first, this.rows - first);
    return new Tensor(this.region, rest.offset, Math.ceil(rest.rows / step), this.cols, this.stride * step);
  }

  /** Consecutive slices of these widths. */
  split(...widths: number[]): Tensor[] {
    let end = 0;
    return widths.map((width: number): Tensor => {
      end += width;
      return this.sliceColumns(end - width, width);
    });
  }

  /** The same numbers in rows of another length. */
  reshape(cols: number): Tensor {
    const count = this.rows * this.cols;
    if ((this.stride !== this.cols && this.rows > 1) || count % cols !== 0) {
      throw new RangeError(`A tensor of ${this.rows} x ${this.cols} cannot be cut into rows of ${cols}.`);
    }
    return new Tensor(this.region, this.offset, count / cols, cols);
  }

  /** One row in the host's memory. */
  floats(row: number): Float32Array {
    const start = this.offset / 4 + row * this.stride;
    return this.region.views.floats.subarray(start, start + this.cols);
  }

  /** The first row, as indices. */
  indices(): Int32Array {
    return this.region.views.ints.subarray(this.offset / 4, this.offset / 4 + this.cols);
  }
}

function checkRange(first: number, count: number, size: number): void {
  if (!(first >= 0 && count >= 0 && first + count <= size)) {
    throw new RangeError(`${count} from ${first} is outside a tensor's ${size}.`);
  }
}
