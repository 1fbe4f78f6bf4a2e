import type { CodebookSearch } from "../operands.js";
import type { Tensor } from "../tensor.js";

/** Entries that are equal modulo this compete, and only the best of them may join the beam. That spares a sort. */
const BUCKETS = 32;
const { fround } = Math;

interface Path {
  /** 1 + the squared distance from the vector to the sum of the entries so far. */
  readonly cost: number;
  readonly cell: number;
}

const float = new Float32Array(1);
const floatBits = new Int32Array(float.buffer);

function bitsOf(cost: number): number {
  float[0] = cost;
  return floatBits[0];
}

/** A cost carries its origin in its low byte, so that a plain minimum finds both. */
function withLowByte(cost: number, byte: number): number {
  floatBits[0] = (bitsOf(cost) & ~255) | byte;
  return float[0];
}

const keyOf = (path: Path): number => bitsOf(path.cost) & 0x7fffff00;

/** Rounded as float32 at every step, like all sums here, so that native kernels can give the same cells. */
const dot = (a: Float32Array, b: Float32Array, start = 0): number =>
  a.reduce((sum: number, value: number, d: number): number => fround(sum + fround(value * b[d])), start);

export function searchCodebooks(vectors: Tensor, search: CodebookSearch, cells: Tensor): void {
  const { books, stages, indexBits, beam } = search;
  const size = 2 ** indexBits;
  const entries = Array.from({ length: books.rows }, (_: unknown, row: number): Float32Array => books.floats(row));
  const squares = entries.map((entry: Float32Array): number => dot(entry, entry));
  const twiceProducts = (x: Float32Array): Float32Array => Float32Array.from(entries, (entry) => 2 * dot(entry, x));
  const crosses = entries.slice(0, -size).map(twiceProducts);

  function extend(paths: readonly Path[], stage: number, products: Float32Array): Path[] {
    const best = new Float32Array(BUCKETS).fill(Number.POSITIVE_INFINITY);
    for (const [p, path] of paths.entries()) {
      const earlier = Array.from(
        { length: stage },
        (_, t) => crosses[t * size + ((path.cell >> (t * indexBits)) % size)],
      );
      for (let entry = 0, row = stage * size; entry < size; entry++, row++) {
        let cost = fround(fround(squares[row] - products[row]) + path.cost);
        for (const cross of earlier) cost = fround(cost + cross[row]);
        const tagged = withLowByte(cost, (p << 4) | Math.floor(entry / BUCKETS));
        best[entry % BUCKETS] = Math.min(best[entry % BUCKETS], tagged);
      }
    }
    const winners = Array.from(best, (cost: number, bucket: number): Path => {
      const entry = (bitsOf(cost) & 15) * BUCKETS + bucket;
      return { cost, cell: paths[(bitsOf(cost) >> 4) & 15].cell | (entry << (stage * indexBits)) };
    });
    return winners.sort((a: Path, b: Path): number => keyOf(a) - keyOf(b)).slice(0, beam);
  }

  for (let i = 0; i < vectors.rows; i++) {
    const x = vectors.floats(i);
    const products = twiceProducts(x);
    let paths: Path[] = [{ cost: dot(x, x, 1), cell: 0 }];
    for (let stage = 0; stage < stages; stage++) paths = extend(paths, stage, products);
    cells.indices()[i] = paths[0].cell;
  }
}
