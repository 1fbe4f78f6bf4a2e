import type { Backend } from "../backends/backend.js";
import type { CardLink } from "../backends/gpu/link.js";
import {
  type Matrix,
  type MatrixShape,
  matrixRows,
  PANEL_ROWS,
  packedBytes,
  packedRowBytes,
  placeMatrix,
  storedBytes,
} from "../backends/matrix.js";
import { advance, bytesAt, Region, roundUp, type Span } from "../backends/memory.js";
import { Tensor } from "../backends/tensor.js";
import { sum } from "../numbers.js";
import { HOST } from "../policy/placement/layout.js";
import { ENCODERS, type TrunkForm } from "../quant/encoders.js";
import { type Disk, roomToRead, type Transfer } from "./disk.js";
import { placeOf, type Site, type Sites } from "./sites.js";
import { isWorthQuantizing, QuantizedSource } from "./sources/quantized.js";
import type { MatrixSource } from "./sources/source.js";

/** Keeps regions well below the 4 GiB at which JavaScript's buffers end. */
const REGION_BYTES = 1 << 30;
/** Matrices pass through this many buffers, so that reading and packing overlap. */
const BUFFERS = 8;
const PIECE_BYTES = 1 << 20;

interface Piece {
  readonly source: MatrixSource;
  readonly out: Matrix;
  readonly site?: Site;
}

/** What one site asked for. */
export interface SiteWeights {
  readonly matrices: readonly MatrixShape[];
  /** The room that each matrix and tensor takes. */
  readonly sizes: readonly number[];
}

/** The weights that every token uses. They are listed while a model is built, and loaded once it has been planned. */
export class Trunk {
  /** By place. */
  private readonly regions = new Map<number, Region[]>();
  private readonly matrices: Piece[] = [];
  private readonly tensors: { out: Tensor; site?: Site; values(): Float32Array | Int32Array }[] = [];

  constructor(
    private readonly sites: Sites,
    private readonly wanted: TrunkForm = "keep",
  ) {}

  /** `keep` also when no matrix was one to quantise. */
  get form(): TrunkForm {
    return this.sources.some((source: MatrixSource) => source instanceof QuantizedSource) ? this.wanted : "keep";
  }

  /** Of what is in RAM. */
  get bytes(): number {
    return sum((this.regions.get(HOST) ?? []).map(({ bytes }: Region): number => bytes));
  }

  get sources(): MatrixSource[] {
    return this.matrices.map(({ source }: Piece): MatrixSource => source);
  }

  /** The memory that `load` borrows while it runs. */
  get stagingBytes(): number {
    const { bufferBytes, workBytes, outBytes } = this.staging();
    return BUFFERS * bufferBytes + outBytes + workBytes;
  }

  weightsOf(site: Site): SiteWeights {
    const matrices = this.matrices.filter((piece: Piece): boolean => piece.site === site).map(({ out }) => out);
    const tensors = this.tensors
      .filter((tensor): boolean => tensor.site === site)
      .map(({ out }) => out.rows * out.cols * 4);
    return { matrices, sizes: [...matrices.map(packedBytes), ...tensors].map((bytes) => roundUp(bytes, 64)) };
  }

  /** A matrix that is quantised, if the trunk is and that is worth it. */
  addMatrix(source: MatrixSource): Matrix {
    return this.addAsStored(this.inWantedForm(source));
  }

  /** The same, cut into runs of rows if it is too large for one region of its card. */
  addInParts(original: MatrixSource): Matrix[] {
    const source = this.inWantedForm(original);
    const most = this.sites.placement?.maxRegionBytes[placeOf(this.sites.current)] ?? Infinity;
    if (packedBytes(source) <= most) return [this.addAsStored(source)];
    const step = Math.floor(most / (PANEL_ROWS * packedRowBytes(source))) * PANEL_ROWS;
    return Array.from(
      { length: Math.ceil(source.rows / step) },
      (_: unknown, part: number): Matrix =>
        this.addAsStored(source.sliceRows(part * step, Math.min(step, source.rows - part * step))),
    );
  }

  addAsStored(source: MatrixSource): Matrix {
    const out = placeMatrix(source, this.reserve(packedBytes(source)));
    this.matrices.push({ source, out, site: this.sites.current });
    return out;
  }

  /** Small weights, such as a norm's, which are held as plain numbers. `values` is called by `load`. */
  addTensor(rows: number, cols: number, values: () => Float32Array | Int32Array): Tensor {
    const out = Tensor.at(this.reserve(rows * cols * 4), rows, cols);
    this.tensors.push({ out, values, site: this.sites.current });
    return out;
  }

  /** What goes to a card is packed in RAM piece by piece, and leaves no copy there. */
  async load(
    backend: Backend,
    links: readonly CardLink[],
    disk: Disk,
    onLoaded: (bytes: number) => void,
  ): Promise<void> {
    for (const [place, regions] of this.regions) {
      for (const region of regions) region.allocate(place === HOST ? backend : links[place].device);
    }
    for (const { out, values, site } of this.tensors) (links[placeOf(site)] ?? backend).kernels.write(values(), out);
    const staging = new Region(this.stagingBytes).allocate(backend);
    const { bufferBytes, outBytes } = this.staging();
    const packed = { region: staging, offset: BUFFERS * bufferBytes };
    const work = advance(packed, outBytes);
    const pieces = this.matrices.flatMap(cutIntoPieces);
    const transfers: Transfer[] = [];
    try {
      for (const [index, { source, out, site }] of pieces.entries()) {
        while (transfers.length < Math.min(index + BUFFERS, pieces.length)) {
          const offset = (transfers.length % BUFFERS) * bufferBytes;
          transfers.push(disk.fetch(pieces[transfers.length].source.extents, { region: staging, offset }));
        }
        const transfer = transfers[index];
        while (transfer.pending > 0) await disk.wait();
        if (transfer.error) throw transfer.error;
        const link = links[placeOf(site)];
        source.pack(transfer.addresses, link ? placeMatrix(out, packed) : out, backend.kernels, work);
        if (link) await link.stage(bytesAt(packed, roundUp(packedBytes(out), 4)), out);
        onLoaded(storedBytes(source));
      }
    } finally {
      while (disk.busy) await disk.wait();
      staging.free();
    }
  }

  free(): void {
    for (const region of [...this.regions.values()].flat()) region.free();
  }

  private inWantedForm(source: MatrixSource): MatrixSource {
    const { wanted } = this;
    return wanted === "keep" || !isWorthQuantizing(source) ? source : new QuantizedSource(source, ENCODERS[wanted]);
  }

  private staging(): { bufferBytes: number; workBytes: number; outBytes: number } {
    let [bufferBytes, workBytes, outBytes] = [0, 0, 0];
    for (const { source: piece, site } of this.matrices.flatMap(cutIntoPieces)) {
      bufferBytes = Math.max(bufferBytes, roomToRead(piece.extents));
      workBytes = Math.max(workBytes, piece.workBytes ?? 0);
      if (placeOf(site) !== HOST) outBytes = Math.max(outBytes, roundUp(packedBytes(piece), 64));
    }
    return { bufferBytes, workBytes, outBytes };
  }

  private reserve(bytes: number): Span {
    const place = placeOf(this.sites.current);
    const most = Math.min(REGION_BYTES, this.sites.placement?.maxRegionBytes[place] ?? Infinity);
    const regions = this.regions.get(place) ?? [];
    this.regions.set(place, regions);
    if (regions.length === 0 || regions[regions.length - 1].bytes + bytes > most) regions.push(new Region());
    return regions[regions.length - 1].reserve(bytes);
  }
}

function pieceRows(source: MatrixSource): number {
  const readBytes = storedBytes(source instanceof QuantizedSource ? source.original : source);
  return Math.min(source.rows, roundUp((PIECE_BYTES * source.rows) / readBytes, PANEL_ROWS));
}

function cutIntoPieces({ source, out, site }: Piece): Piece[] {
  const step = pieceRows(source);
  return Array.from({ length: Math.ceil(source.rows / step) }, (_: unknown, index: number): Piece => {
    const count = Math.min(step, source.rows - index * step);
    return { source: source.sliceRows(index * step, count), out: matrixRows(out, index * step, count), site };
  });
}
