import type { Backend } from "../backends/backend.js";
import { baselineBackend } from "../backends/baseline/index.js";
import {
  type Matrix,
  packedBytes,
  packedRowBytes,
  placeMatrix,
  storedBytes,
  storedRowBytes,
} from "../backends/matrix.js";
import { advance, bytesAt, Region, roundUp, type Span } from "../backends/memory.js";
import { readExactly, withFile } from "../platform/files.js";
import type { ExpertBank } from "../store/experts/bank.js";
import type { QuantizedSource } from "../store/sources/quantized.js";
import type { Extent, MatrixSource } from "../store/sources/source.js";

const roomOf = (extents: readonly Extent[]): number =>
  extents.reduce((sum: number, { bytes }: Extent): number => sum + roundUp(bytes, 64), 0);

/** The memory that reading this matrix takes. */
export const readingBytes = (source: MatrixSource): number => roomOf(source.extents) + packedBytes(source);

/** Reads matrices of any format, one at a time, into the baseline's plain order. */
export class MatrixReader {
  private region = new Region();

  /** `backend` checks and quantises. */
  constructor(private readonly backend: Backend = baselineBackend) {}

  /** The result is valid until the reader is next used. */
  read(source: MatrixSource): Matrix {
    const places = this.fetch(source.extents, readingBytes(source));
    const matrix = placeMatrix(source, { region: this.region, offset: roomOf(source.extents) });
    source.pack(places, matrix, baselineBackend.kernels);
    return matrix;
  }

  /** Copies a matrix that is not vector-quantised, as rows of whole blocks with nothing between them. */
  copyRows(source: MatrixSource, into: Uint8Array): void {
    const matrix = this.read(source);
    const bytes = storedRowBytes(matrix);
    for (let row = 0; row < matrix.rows; row++) {
      into.set(bytesAt(advance(matrix, row * packedRowBytes(matrix)), bytes), row * bytes);
    }
  }

  /** The rows as a file stores them, valid until the reader is next used. */
  quantize(source: QuantizedSource): Uint8Array {
    const offset = roomOf(source.extents);
    const places = this.fetch(source.extents, offset + source.workBytes);
    const work = { region: this.region, offset };
    source.encode(places, this.backend.kernels, work);
    return bytesAt(work, storedBytes(source));
  }

  /** An expert's matrices, once the checksum that they may have is found right. */
  checkedSources(bank: ExpertBank, expert: number): readonly MatrixSource[] {
    const envelope = bank.envelope?.(expert);
    envelope?.check(this.fetch([envelope.extent], envelope.extent.bytes)[0], this.backend.kernels);
    return bank.sources(expert);
  }

  free(): void {
    this.region.free();
  }

  private fetch(extents: readonly Extent[], roomBytes: number): Span[] {
    if (roomBytes > this.region.bytes) {
      this.free();
      this.region = new Region(roomBytes).allocate(this.backend);
    }
    return extents.map(({ file, offset, bytes }: Extent, i: number): Span => {
      const place = { region: this.region, offset: roomOf(extents.slice(0, i)) };
      withFile(file, (fd: number): void => readExactly(fd, bytesAt(place, bytes), offset, file));
      return place;
    });
  }
}
