import type { Kernels } from "../../backends/kernels.js";
import { type Matrix, packedBytes, placeMatrix, storedRowBytes } from "../../backends/matrix.js";
import { advance, roundUp, type Span } from "../../backends/memory.js";
import { Tensor } from "../../backends/tensor.js";
import { floatToHalf } from "../../quant/half.js";
import { BF16, F16, F32 } from "../../quant/plain.js";
import type { MatrixSource } from "./source.js";

/** Turns float32 numbers that came from 16-bit ones back into those, in address and so without gaps. */
function narrow(x: Tensor, { encoding }: Matrix): void {
  const { floats, ints, halves } = x.region.views;
  const end = x.offset / 4 + x.rows * x.cols;
  for (let from = x.offset / 4, to = x.offset / 2; from < end; from++, to++) {
    halves[to] = encoding === BF16 ? ints[from] >>> 16 : floatToHalf(floats[from]);
  }
}

/**
 * The transpose of a small matrix in any encoding, or `rows` rows of it. Blocks run along the source's rows and cannot
 * be turned, so quantised weights become float32. Nothing is rounded.
 */
export function transposed(source: MatrixSource, firstRow = 0, rows: number = source.cols): MatrixSource {
  const encoding = source.encoding === BF16 || source.encoding === F16 ? source.encoding : F32;
  const identityAt = roundUp(packedBytes(source), 64);
  const turnedAt = identityAt + roundUp(rows * source.cols * 4, 64);
  const endAt = turnedAt + roundUp(rows * source.rows * 4, 64);
  return {
    encoding,
    rows,
    cols: source.rows,
    extents: source.extents,
    workBytes: endAt + (source.workBytes ?? 0),
    pack(addresses: readonly Span[], out: Matrix, kernels: Kernels, work?: Span): void {
      if (!work) throw new RangeError("Transposing a matrix needs its work memory.");
      const matrix = placeMatrix(source, work);
      source.pack(addresses, matrix, kernels, advance(work, endAt));
      // A product with the identity decodes and transposes at once, with the backend's own kernels.
      const identity = Tensor.at(advance(work, identityAt), rows, source.cols);
      for (let row = 0; row < rows; row++) identity.floats(row).fill(0)[firstRow + row] = 1;
      const turned = Tensor.at(advance(work, turnedAt), rows, source.rows);
      kernels.multiply([{ matrix, input: { values: identity, planes: 0 }, out: turned }]);
      if (encoding !== F32) narrow(turned, out);
      kernels.pack(turned, storedRowBytes(out), out);
    },
    sliceRows: (first: number, count: number): MatrixSource => transposed(source, firstRow + first, count),
  };
}
