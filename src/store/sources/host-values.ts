import { baselineBackend } from "../../backends/baseline/index.js";
import { packedBytes, packedRowBytes, placeMatrix } from "../../backends/matrix.js";
import { bytesAt, Region, type Span } from "../../backends/memory.js";
import { readExactly, withFile } from "../../platform/files.js";
import { decode } from "../../quant/encoding.js";
import type { Extent, MatrixSource } from "./source.js";

/** Reads a small matrix at once, and decodes it to the host's numbers. */
export function readValues(source: MatrixSource): Float32Array {
  const { encoding, rows, cols, extents } = source;
  const region = new Region();
  const addresses = extents.map(({ bytes }: Extent): Span => region.reserve(bytes));
  const matrix = placeMatrix(source, region.reserve(packedBytes(source)));
  region.allocate(baselineBackend);
  for (const [index, { file, offset, bytes }] of extents.entries()) {
    withFile(file, (fd: number): void => readExactly(fd, bytesAt(addresses[index], bytes), offset, file));
  }
  source.pack(addresses, matrix, baselineBackend.kernels);
  const values = new Float32Array(rows * cols);
  for (let row = 0; row < rows; row++) {
    const at = matrix.offset + row * packedRowBytes(matrix);
    decode(encoding, region.views.data, at, values.subarray(row * cols, (row + 1) * cols));
  }
  return values;
}
