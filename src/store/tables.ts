import { closeSync, openSync, read } from "node:fs";
import { promisify } from "node:util";
import type { Kernels } from "../backends/kernels.js";
import { type MatrixShape, storedRowBytes } from "../backends/matrix.js";
import { type Allocator, bytesAt, Region } from "../backends/memory.js";
import type { Tensor } from "../backends/tensor.js";
import { explainFileError } from "../platform/file-errors.js";
import { readExactly } from "../platform/files.js";
import { decode } from "../quant/encoding.js";
import { codeBytes, gatherBlocks, type ScaleRow, scaleRowBytes } from "../quant/scaled.js";
import type { Extent, StoredRows } from "./sources/source.js";

interface Place {
  readonly file: string;
  readonly offset: number;
}

/** A matrix of which a token needs only a row or a few, such as the embeddings. It stays on disk. */
export interface Table extends MatrixShape {
  locate(row: number): Place & { readonly scales?: Place & ScaleRow };
}

export function tableOf(source: StoredRows): Table {
  const { encoding, rows, cols, scales } = source;
  return {
    encoding,
    rows,
    cols,
    locate(row: number): ReturnType<Table["locate"]> {
      const [{ file, offset }, scaleRow] = source.sliceRows(row, 1).extents;
      return { file, offset, scales: scales && { ...scales, ...scaleRow } };
    },
  };
}

/** Tables of one width and encoding, whose rows are counted through. */
export function joinTables(tables: readonly Table[]): Table {
  const starts = [0];
  for (const { rows } of tables) starts.push(starts[starts.length - 1] + rows);
  return {
    ...tables[0],
    rows: starts[tables.length],
    locate(row: number): ReturnType<Table["locate"]> {
      const index = starts.findIndex((start: number): boolean => start > row) - 1;
      return tables[index].locate(row - starts[index]);
    },
  };
}

const readAt = promisify(read);
const ROWS_AT_ONCE = 128;

/** Reads rows of tables through the page cache, which keeps the common ones close. */
export class TableReader {
  waitingMs = 0;
  private readonly files = new Map<string, number>();
  private held?: Extent & { readonly region: Region };

  open(path: string): number {
    try {
      const fd = this.files.get(path) ?? openSync(path, "r");
      this.files.set(path, fd);
      return fd;
    } catch (error) {
      throw explainFileError(error, "read", path);
    }
  }

  /** Keeps these bytes in memory, so that no row in them ever waits for the disk. */
  hold(extent: Extent, allocator: Allocator): void {
    const region = new Region(extent.bytes).allocate(allocator);
    this.held = { ...extent, region };
    readExactly(this.open(extent.file), bytesAt({ region, offset: 0 }, extent.bytes), extent.offset, extent.file);
  }

  async readRows(table: Table, rows: ArrayLike<number>, out: Tensor, kernels: Pick<Kernels, "write">): Promise<void> {
    const rowBytes = storedRowBytes(table);
    const buffer = new Uint8Array(Math.min(rows.length, ROWS_AT_ONCE) * rowBytes);
    const data = new DataView(buffer.buffer);
    const { cols } = table;
    const values = new Float32Array(Math.min(rows.length, ROWS_AT_ONCE) * cols);
    for (let first = 0; first < rows.length; first += ROWS_AT_ONCE) {
      const count = Math.min(ROWS_AT_ONCE, rows.length - first);
      const began = performance.now();
      const reads = Array.from({ length: count }, (_: unknown, i: number): Promise<void> => {
        return this.readRow(table, rows[first + i], buffer.subarray(i * rowBytes, (i + 1) * rowBytes), count > 1);
      });
      await Promise.all(reads);
      this.waitingMs += performance.now() - began;
      for (let i = 0; i < count; i++)
        decode(table.encoding, data, i * rowBytes, values.subarray(i * cols, (i + 1) * cols));
      kernels.write(values.subarray(0, count * cols), out.sliceRows(first, count));
    }
  }

  close(): void {
    for (const fd of this.files.values()) closeSync(fd);
    this.files.clear();
    this.held?.region.free();
  }

  private async readRow(table: Table, row: number, into: Uint8Array, inBackground: boolean): Promise<void> {
    if (!(row >= 0 && row < table.rows)) throw new RangeError(`Row ${row} is outside a table of ${table.rows}.`);
    const { scales, ...place } = table.locate(row);
    if (!scales) return this.read(place, into, inBackground);
    const codes = new Uint8Array(codeBytes(table.encoding, table.cols));
    const scaleRow = new Uint8Array(scaleRowBytes(scales, table.cols));
    await Promise.all([this.read(place, codes, inBackground), this.read(scales, scaleRow, inBackground)]);
    gatherBlocks(table.encoding, codes, scaleRow, scales, into);
  }

  /** Many rows are read side by side. For one, a trip through Node's thread pool takes longer than the read. */
  private async read({ file, offset }: Place, into: Uint8Array, inBackground: boolean): Promise<void> {
    const { held } = this;
    if (held?.file === file && offset >= held.offset && offset + into.length <= held.offset + held.bytes) {
      return into.set(bytesAt({ region: held.region, offset: offset - held.offset }, into.length));
    }
    const fd = this.open(file);
    const result = inBackground ? await readAt(fd, into, 0, into.length, offset).catch(() => undefined) : undefined;
    // This also finishes a short read, and explains a failed one.
    if (result?.bytesRead !== into.length) readExactly(fd, into, offset, file);
  }
}
