import type { Encoding } from "./encoding.js";
import { readHalf } from "./half.js";

/** Columns that one codebook entry covers. The indices for them, one for each stage, are a cell. */
export const CELL_COLS = 8;
/** Cells are stored for this many rows at a time, and a matrix is padded to a multiple of it. */
export const BLOCK_ROWS = 64;
const MAX_STAGES = 8;

/** Residual vector quantisation: 8 weights are the sum of one entry from each stage's codebook, times a row's scale. */
export interface VqCodec {
  readonly name: string;
  readonly stages: number;
  readonly entries: number;
  readonly indexBits: number;
  readonly cellBytes: number;
}

export const VQ3R: VqCodec = { name: "VQ3R", stages: 3, entries: 256, indexBits: 8, cellBytes: 3 };
export const VQ4P: VqCodec = { name: "VQ4P", stages: 4, entries: 64, indexBits: 6, cellBytes: 3 };

/** The codec with these figures, if there is one. */
export function vqCodec(stages: number, entries: number, indexBits: number): VqCodec | undefined {
  if (indexBits === VQ4P.indexBits) return stages === VQ4P.stages && entries === VQ4P.entries ? VQ4P : undefined;
  const within = (value: number, most: number): boolean => Number.isInteger(value) && value >= 1 && value <= most;
  if (indexBits !== 8 || !within(stages, MAX_STAGES) || !within(entries, 256)) return undefined;
  const name = entries === 256 ? `VQ${stages}R` : `VQ${stages}x${entries}`;
  return { name, stages, entries, indexBits, cellBytes: stages };
}

/** A codec with the codebooks of one matrix of one layer. Its block is a cell, which decodes without the row's scale. */
export interface VqEncoding extends Encoding {
  readonly codec: VqCodec;
  /** [stages, entries, 8] */
  books(): Float32Array;
}

export interface VqShape {
  readonly encoding: VqEncoding;
  readonly rows: number;
  readonly cols: number;
}

export const isVq = <Shape extends { readonly encoding: Encoding }>(shape: Shape): shape is Shape & VqShape =>
  "codec" in shape.encoding;

function stageIndex({ indexBits }: VqCodec, data: DataView, at: number, stage: number): number {
  if (indexBits === 8) return data.getUint8(at + stage);
  return ((data.getUint16(at, true) | (data.getUint8(at + 2) << 16)) >> (6 * stage)) & 63;
}

/** `readBooks` is called at most once, when they are first needed. An index beyond the entries adds nothing. */
export function vqEncoding(codec: VqCodec, readBooks: () => Float32Array): VqEncoding {
  let loaded: Float32Array | undefined;
  const books = (): Float32Array => {
    loaded ??= readBooks();
    return loaded;
  };
  return {
    name: codec.name,
    blockValues: CELL_COLS,
    blockBytes: codec.cellBytes,
    codec,
    books,
    decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void {
      const values = books();
      for (let i = 0; i < CELL_COLS; i++) out[outAt + i] = 0;
      for (let stage = 0; stage < codec.stages; stage++) {
        const index = stageIndex(codec, data, at, stage);
        if (index >= codec.entries) continue;
        const entry = (stage * codec.entries + index) * CELL_COLS;
        for (let i = 0; i < CELL_COLS; i++) out[outAt + i] += values[entry + i];
      }
    },
  };
}

/** The stored size of a matrix's cells. */
export const indexBytes = ({ encoding, rows, cols }: VqShape): number =>
  Math.ceil(rows / BLOCK_ROWS) * BLOCK_ROWS * (cols / CELL_COLS) * encoding.blockBytes;

/** Where, among a matrix's stored cells, the one lies that covers a row from column 8 x `cell`. */
export const cellOffset = ({ encoding, cols }: VqShape, row: number, cell: number): number =>
  ((Math.floor(row / BLOCK_ROWS) * (cols / CELL_COLS) + cell) * BLOCK_ROWS + (row % BLOCK_ROWS)) * encoding.blockBytes;

/** Where a matrix's cells, and its float16 row scales, begin in some bytes. */
export interface VqPlace {
  readonly at: number;
  readonly scalesAt: number;
}

export function decodeVqRow(shape: VqShape, data: DataView, place: VqPlace, row: number, out: Float32Array): void {
  for (let cell = 0; cell < shape.cols / CELL_COLS; cell++) {
    shape.encoding.decodeBlock(data, place.at + cellOffset(shape, row, cell), out, cell * CELL_COLS);
  }
  const scale = readHalf(data, place.scalesAt + 2 * row);
  for (let i = 0; i < shape.cols; i++) out[i] *= scale;
}
