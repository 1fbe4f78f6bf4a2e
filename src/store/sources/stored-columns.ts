import type { Kernels } from "../../backends/kernels.js";
import type { Matrix } from "../../backends/matrix.js";
import { advance, type Span } from "../../backends/memory.js";
import type { MatrixSource, StoredRows } from "./source.js";

/**
 * A matrix of plain numbers whose rows are columns in the file: `rows` of them, `step` apart from `first`. Unlike
 * `transposed`, this only moves bytes, and so is quick enough for experts as they stream in.
 */
export function storedColumns(
  stored: StoredRows,
  first = 0,
  step = 1,
  rows: number = stored.cols / step,
): MatrixSource {
  const { encoding, extents } = stored;
  const bytes = encoding.blockBytes;
  return {
    encoding,
    rows,
    cols: stored.rows,
    extents,
    pack: ([address]: readonly Span[], out: Matrix, kernels: Kernels): void =>
      kernels.packColumns(advance(address, first * bytes), stored.cols * bytes, step * bytes, out),
    sliceRows: (from: number, count: number): MatrixSource => storedColumns(stored, first + from * step, step, count),
  };
}
