import { CELL_COLS, type VqCodec, type VqEncoding } from "../quant/vq.js";
import type { Tensor } from "./tensor.js";

// These mirror native/kernels/lookup.h.
const GROUP_ENTRIES = 64;
const GROUP_ROWS = CELL_COLS + CELL_COLS / 2;
const INTEGER_LENGTH = 32640;
const RUN_CELLS = 8;
const RUN_HEADER_WORDS = 16;

/** The codebooks of one matrix of a layer's experts, in the order that `layOutCodebooks` gives. */
export interface Codebooks {
  readonly codec: VqCodec;
  readonly entries: Tensor;
}

/** Every value of an index has a place, so that none can reach outside a table. */
export const slotsOf = ({ indexBits }: VqCodec): number => 2 ** indexBits;

/** The room for the tables of one row of input, at any precision. */
export const tableWords = (codec: VqCodec, cols: number): number =>
  Math.ceil(cols / CELL_COLS / RUN_CELLS) * (RUN_HEADER_WORDS + RUN_CELLS * codec.stages * slotsOf(codec));

export const codebooksShape = (codec: VqCodec): [rows: number, cols: number] => [
  ((codec.stages * slotsOf(codec)) / GROUP_ENTRIES) * GROUP_ROWS + 1,
  GROUP_ENTRIES,
];

/**
 * Each group of 64 entries has a row of floats for each of the 8 columns. Four rows of pairs of 16-bit integers follow,
 * in which entry 4i + k has place 16k + i. The last row begins with what 1 stands for in those.
 */
export function layOutCodebooks({ codec, books }: VqEncoding): Int32Array {
  const values = books();
  const entryAt = (i: number): Float32Array => values.subarray(i * CELL_COLS, (i + 1) * CELL_COLS);
  const entries = Array.from({ length: codec.stages * codec.entries }, (_: unknown, i: number) => entryAt(i));
  const step = Math.max(...entries.map((entry: Float32Array): number => Math.hypot(...entry))) / INTEGER_LENGTH;
  const [rows, cols] = codebooksShape(codec);
  const floats = new Float32Array(rows * cols);
  const integers = new Int16Array(floats.buffer);
  for (const [i, entry] of entries.entries()) {
    const slot = Math.floor(i / codec.entries) * slotsOf(codec) + (i % codec.entries);
    const within = slot % GROUP_ENTRIES;
    const group = (slot - within) * GROUP_ROWS;
    const place = (within % 4) * 16 + (within >> 2);
    for (const [d, value] of entry.entries()) {
      floats[group + d * cols + within] = value;
      integers[2 * (group + (CELL_COLS + (d >> 1)) * cols + place) + (d % 2)] = Math.round(value / step);
    }
  }
  floats[(rows - 1) * cols] = step;
  return new Int32Array(floats.buffer);
}
