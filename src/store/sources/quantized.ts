import type { Kernels } from "../../backends/kernels.js";
import {
  type Matrix,
  type MatrixShape,
  packedBytes,
  placeMatrix,
  storedBytes,
  storedRowBytes,
  takesPlanes,
} from "../../backends/matrix.js";
import { advance, roundUp, type Span } from "../../backends/memory.js";
import { GROUP } from "../../backends/operands.js";
import type { Encoder } from "../../quant/encoders.js";
import type { Encoding } from "../../quant/encoding.js";
import type { Extent, MatrixSource } from "./source.js";

/** A matrix with fewer rows than this, or this many times wider than tall, is a set of gates: small, and sensitive. */
const NARROW = 32;

/** Whether `--trunk` applies to a matrix that is not a router's. One that is already integers is left alone. */
export const isWorthQuantizing = (shape: MatrixShape): boolean =>
  !takesPlanes(shape) && shape.cols % GROUP === 0 && shape.rows >= Math.max(NARROW, shape.cols / NARROW);

/** A matrix of floats that is quantised on its way into memory. */
export class QuantizedSource implements MatrixSource {
  readonly encoding: Encoding;
  readonly rows: number;
  readonly cols: number;
  readonly extents: readonly Extent[];
  readonly workBytes: number;
  private readonly floatsAt: number;
  private readonly restAt: number;

  constructor(
    readonly original: MatrixSource,
    private readonly encoder: Encoder,
  ) {
    [this.encoding, this.rows, this.cols] = [encoder.encoding, original.rows, original.cols];
    this.extents = original.extents;
    this.floatsAt = roundUp(storedBytes(this), 64);
    this.restAt = this.floatsAt + roundUp(packedBytes(original), 64);
    this.workBytes = this.restAt + (original.workBytes ?? 0);
  }

  /** Leaves the rows at the start of `work`, as a file would store them. They are the same on every backend. */
  encode(addresses: readonly Span[], kernels: Kernels, work: Span): void {
    const floats = placeMatrix(this.original, advance(work, this.floatsAt));
    this.original.pack(addresses, floats, kernels, advance(work, this.restAt));
    kernels.encode(floats, this.encoder, work);
  }

  pack(addresses: readonly Span[], out: Matrix, kernels: Kernels, work?: Span): void {
    if (!work) throw new RangeError("Quantising a matrix needs its work memory.");
    this.encode(addresses, kernels, work);
    kernels.pack(work, storedRowBytes(this), out);
  }

  sliceRows(first: number, count: number): QuantizedSource {
    return new QuantizedSource(this.original.sliceRows(first, count), this.encoder);
  }
}
