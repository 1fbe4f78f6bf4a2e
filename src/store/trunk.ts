import type { Backend } from "../backends/backend.js";
import { type Matrix, matrixRows, PANEL_ROWS, packedBytes, placeMatrix, storedBytes } from "../backends/matrix.js";
import { Region, roundUp, type Span } from "../backends/memory.js";
import { Tensor } from "../backends/tensor.js";
import { ENCODERS, type TrunkForm } from "../quant/encoders.js";
import { type Disk, roomToRead, type Transfer } from "./disk.js";
import { isWorthQuantizing, QuantizedSource } from "./quantized.js";
import type { MatrixSource } from "./source.js";

/** Keeps regions well below the 4 GiB at which JavaScript's buffers end. */
const REGION_BYTES = 1 << 30;
/** Matrices pass through this many buffers, so that reading and packing overlap. */
const BUFFERS = 8;
const PIECE_BYTES = 1 << 20;

interface Piece {
  readonly source: MatrixSource;
  readonly out: Matrix;
}

/** The weights that every token uses. They are listed while a model is built, and loaded once it has been planned. */
export class Trunk {
  private readonly regions = [new Region()];
  private readonly matrices: Piece[] = [];
  private readonly tensors: { out: Tensor; values(): Float32Array | Int32Array }[] = [];

  constructor(private readonly wanted: TrunkForm = "keep") {}

  /** `keep` also when no matrix was one to quantise. */
  get form(): TrunkForm {
    return this.sources.some((source: MatrixSource) => source instanceof QuantizedSource) ? this.wanted : "keep";
  }

  get bytes(): number {
    return this.regions.reduce((sum: number, region: Region): number => sum + region.bytes, 0);
  }

  get sources(): MatrixSource[] {
    return this.matrices.map(({ source }: Piece): MatrixSource => source);
  }

  /** The memory that `load` borrows while it runs. */
  get stagingBytes(): number {
    const { bufferBytes, workBytes } = this.staging();
    return BUFFERS * bufferBytes + workBytes;
  }

  /** A matrix that is quantised, if the trunk is and that is worth it. */
  addMatrix(source: MatrixSource): Matrix {
    const { wanted } = this;
    const keeps = wanted === "keep" || !isWorthQuantizing(source);
    return this.addAsStored(keeps ? source : new QuantizedSource(source, ENCODERS[wanted]));
  }

  addAsStored(source: MatrixSource): Matrix {
    const out = placeMatrix(source, this.reserve(packedBytes(source)));
    this.matrices.push({ source, out });
    return out;
  }

  /** Small weights, such as a norm's, which are held as plain numbers. `values` is called by `load`. */
  addTensor(rows: number, cols: number, values: () => Float32Array | Int32Array): Tensor {
    const out = Tensor.at(this.reserve(rows * cols * 4), rows, cols);
    this.tensors.push({ out, values });
    return out;
  }

  async load(backend: Backend, disk: Disk, onLoaded: (bytes: number) => void): Promise<void> {
    for (const region of this.regions) region.allocate(backend);
    for (const { out, values } of this.tensors) backend.kernels.write(values(), out);
    const staging = new Region(this.stagingBytes).allocate(backend);
    const { bufferBytes } = this.staging();
    const work = { region: staging, offset: BUFFERS * bufferBytes };
    const pieces = this.matrices.flatMap(cutIntoPieces);
    const transfers: Transfer[] = [];
    try {
      for (const [index, { source, out }] of pieces.entries()) {
        while (transfers.length < Math.min(index + BUFFERS, pieces.length)) {
          const offset = (transfers.length % BUFFERS) * bufferBytes;
          transfers.push(disk.fetch(pieces[transfers.length].source.extents, { region: staging, offset }));
        }
        const transfer = transfers[index];
        while (transfer.pending > 0) await disk.wait();
        if (transfer.error) throw transfer.error;
        source.pack(transfer.places, out, backend.kernels, work);
        onLoaded(storedBytes(source));
      }
    } finally {
      staging.free();
    }
  }

  free(): void {
    for (const region of this.regions) region.free();
  }

  private staging(): { bufferBytes: number; workBytes: number } {
    let [bufferBytes, workBytes] = [0, 0];
    for (const { source: piece } of this.matrices.flatMap(cutIntoPieces)) {
      bufferBytes = Math.max(bufferBytes, roomToRead(piece.extents));
      workBytes = Math.max(workBytes, piece.workBytes ?? 0);
    }
    return { bufferBytes, workBytes };
  }

  private reserve(bytes: number): Span {
    if (this.regions[this.regions.length - 1].bytes + bytes > REGION_BYTES) this.regions.push(new Region());
    return this.regions[this.regions.length - 1].reserve(bytes);
  }
}

function pieceRows(source: MatrixSource): number {
  const readBytes = storedBytes(source instanceof QuantizedSource ? source.original : source);
  return Math.min(source.rows, roundUp((PIECE_BYTES * source.rows) / readBytes, PANEL_ROWS));
}

function cutIntoPieces({ source, out }: Piece): Piece[] {
  const step = pieceRows(source);
  return Array.from({ length: Math.ceil(source.rows / step) }, (_: unknown, index: number): Piece => {
    const count = Math.min(step, source.rows - index * step);
    return { source: source.sliceRows(index * step, count), out: matrixRows(out, index * step, count) };
  });
}
