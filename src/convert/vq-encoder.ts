import type { Backend } from "../backends/backend.js";
import { Region } from "../backends/memory.js";
import { Tensor } from "../backends/tensor.js";
import { CELL_COLS, type VqCodec } from "../quant/vq.js";

/** Enough that all threads are kept busy, and that the search's tables are a small part of its cost. */
export const VECTORS_AT_ONCE = 2 ** 17;

/** Smaller codebooks make a step cheaper, and need a wider beam for the same error. */
const beamOf = ({ entries }: VqCodec): number => (entries > 64 ? 8 : 16);

/** Finds the cells of vectors of weights, on all of a backend's threads. */
export class VqEncoder {
  /** The caller puts the vectors here. */
  readonly input: Float32Array;
  private readonly region = new Region();
  private readonly vectors: Tensor;
  private readonly books: Tensor;
  private readonly cells: Tensor;

  constructor(
    private readonly backend: Backend,
    readonly codec: VqCodec,
  ) {
    const tensor = (rows: number, cols: number): Tensor => Tensor.at(this.region.reserve(4 * rows * cols), rows, cols);
    this.vectors = tensor(VECTORS_AT_ONCE, CELL_COLS);
    this.books = tensor(codec.stages * codec.entries, CELL_COLS);
    this.cells = tensor(1, VECTORS_AT_ONCE);
    this.region.allocate(backend);
    this.input = this.vectors.reshape(VECTORS_AT_ONCE * CELL_COLS).floats(0);
  }

  /** The cells of the first `count` vectors of `input`, valid until the next call. */
  search(count: number, books: Float32Array): Int32Array {
    const { codec } = this;
    const { kernels } = this.backend;
    const cells = this.cells.sliceColumns(0, count);
    const search = { books: this.books, stages: codec.stages, indexBits: codec.indexBits, beam: beamOf(codec) };
    kernels.write(books, this.books);
    kernels.searchCodebooks(this.vectors.sliceRows(0, count), search, cells);
    return cells.indices();
  }

  free(): void {
    this.region.free();
  }
}
