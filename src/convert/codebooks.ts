// Codebooks are trained for the search that will use them: each round encodes a batch with the beam, and then moves
// the entries of all stages towards what is left over. Nothing is random, so the same sample gives the same codebooks.
import { floatToHalf, halfToFloat } from "../quant/half.js";
import { CELL_COLS, type VqCodec } from "../quant/vq.js";
import type { VqEncoder } from "./vq-encoder.js";

/** More vectors than this improve the codebooks no further. */
export const SAMPLE_VECTORS = 2 ** 18;

interface Phase {
  readonly rounds: number;
  readonly batch: number;
  /** How far an entry moves, where 1 takes it to the mean of its vectors. Beyond 1.5 the beam loses track. */
  readonly step: number;
}

/** Many cheap, overshooting rounds find the arrangement, and a few large ones settle it. */
const SCHEDULE: readonly Phase[] = [
  { rounds: 30, batch: 2 ** 13, step: 1.3 },
  { rounds: 30, batch: 2 ** 14, step: 1.3 },
  { rounds: 4, batch: 2 ** 16, step: 1 },
];
/** A sample smaller than this gets fewer rounds, in proportion, so that training never dwarfs encoding. */
const FULL_EFFORT_VECTORS = 2 ** 15;
/** As if this many vectors asked each entry to stay, so that a rare entry does not jump to its only vector. */
const INERTIA = 2;
/** A prime above any sample's size. Steps of it visit every vector, and far from the one before. */
const STRIDE = 1_000_003;

/** Deals out a sample's vectors in a mixed order, over and over. */
function dealer(sample: Float32Array): (into: Float32Array, count: number) => void {
  const vectors = sample.length / CELL_COLS;
  let next = 0;
  return (into: Float32Array, count: number): void => {
    for (let at = 0; at < count * CELL_COLS; at += CELL_COLS, next = (next + STRIDE) % vectors) {
      for (let d = 0; d < CELL_COLS; d++) into[at + d] = sample[next * CELL_COLS + d];
    }
  };
}

/** Each stage starts at about the size of what the one before leaves of Gaussian weights. */
function shrinkStages(books: Float32Array, { entries, indexBits }: VqCodec): void {
  const ratio = 0.9 * 2 ** (-indexBits / CELL_COLS);
  for (let at = 0, size = 0.85; at < books.length; size *= ratio) {
    for (const end = at + entries * CELL_COLS; at < end; at++) books[at] *= size;
  }
}

/** Takes from each vector the entry of `book` that the bits of its cell from `shift` name. */
function subtract(vectors: Float32Array, book: Float32Array, cells: Int32Array, shift: number): void {
  const mask = book.length / CELL_COLS - 1;
  for (let i = 0; i < cells.length; i++) {
    const entry = ((cells[i] >> shift) & mask) * CELL_COLS;
    for (let d = 0; d < CELL_COLS; d++) vectors[i * CELL_COLS + d] -= book[entry + d];
  }
}

/** For each entry of one stage, `step` times the mean error of the vectors that use it. */
function movesOf(errors: Float32Array, cells: Int32Array, entries: number, shift: number, step: number): Float32Array {
  const sums = new Float32Array(entries * CELL_COLS);
  const uses = new Int32Array(entries);
  for (let i = 0; i < cells.length; i++) {
    const entry = (cells[i] >> shift) & (entries - 1);
    uses[entry]++;
    for (let d = 0; d < CELL_COLS; d++) sums[entry * CELL_COLS + d] += errors[i * CELL_COLS + d];
  }
  for (let i = 0; i < sums.length; i++) sums[i] *= step / (uses[Math.floor(i / CELL_COLS)] + INERTIA);
  return sums;
}

/** One sweep of least squares over all stages, with the cells fixed. It leaves the errors in `vectors`. */
function refit(books: Float32Array, codec: VqCodec, vectors: Float32Array, cells: Int32Array, step: number): void {
  const { stages, entries, indexBits } = codec;
  const size = entries * CELL_COLS;
  const bookOf = (stage: number): Float32Array => books.subarray(stage * size, (stage + 1) * size);
  for (let stage = 0; stage < stages; stage++) subtract(vectors, bookOf(stage), cells, stage * indexBits);
  for (let stage = 0; stage < stages; stage++) {
    const moves = movesOf(vectors, cells, entries, stage * indexBits, step);
    subtract(vectors, moves, cells, stage * indexBits);
    for (let i = 0; i < size; i++) books[stage * size + i] += moves[i];
  }
}

/** [stages, entries, 8], rounded to float16. `sample` is vectors from normalised rows. */
export function trainCodebooks(encoder: VqEncoder, sample: Float32Array): Float32Array {
  const { codec, input } = encoder;
  const books = new Float32Array(codec.stages * codec.entries * CELL_COLS);
  const vectors = sample.length / CELL_COLS;
  if (vectors === 0) return books;
  const deal = dealer(sample);
  deal(books, codec.stages * codec.entries);
  shrinkStages(books, codec);
  for (const { rounds, batch, step } of SCHEDULE) {
    const count = Math.min(batch, vectors);
    for (let round = 0; round < rounds * Math.min(1, vectors / FULL_EFFORT_VECTORS); round++) {
      deal(input, count);
      refit(books, codec, input, encoder.search(count, books), step);
    }
  }
  return books.map((value: number): number => halfToFloat(floatToHalf(value)));
}
