import { closeSync, openSync, read } from "node:fs";
import { promisify } from "node:util";
import { type MatrixShape, storedRowBytes } from "../backends/matrix.js";
import { type Allocator, bytesAt, Region } from "../backends/memory.js";
import type { Tensor } from "../backends/tensor.js";
import { explainFileError } from "../platform/file-errors.js";
import { readExactly } from "../platform/files.js";
import { decode } from "../quant/encoding.js";
import { codeBytes, gatherBlocks, type ScaleRow, scaleRowBytes } from "../quant/scaled.js";
import type { Extent, StoredRows } from "./sources/source.js";

interface FilePosition {
  readonly file: string;
  readonly offset: number;
}

/** A matrix of which a token needs only a row or a few, such as the embeddings. It stays on disk. */
export interface Table extends MatrixShape {
  locate(row: number): FilePosition & { readonly scales?: FilePosition & ScaleRow };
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
  private held?: { readonly table: Table; readonly region: Region };

  open(path: string): number {
    try {
      const fd = this.files.get(path) ?? openSync(path, "r");
      this.files.set(path, fd);
      return fd;
    } catch (error) {
      throw explainFileError(error, "read", path);
    }
  }

  /** Keeps a table that is one extent in memory, so that none of its rows ever waits for the disk. */
  hold(table: Table, extent: Extent, allocator: Allocator): void {
    const region = new Region(extent.bytes).allocate(allocator);
    this.held = { table, region };
    readExactly(this.open(extent.file), bytesAt({ region, offset: 0 }, extent.bytes), extent.offset, extent.file);
  }

  /** Decodes rows into `out`, which is in the host's memory. Held rows are there at once, and need no promise. */
  readRows(table: Table, rows: ArrayLike<number>, out: Tensor): Promise<void> | undefined {
    for (let i = 0; i < rows.length; i++) {
      if (!(rows[i] >= 0 && rows[i] < table.rows))
        throw new RangeError(`Row ${rows[i]} is outside a table of ${table.rows}.`);
    }
    if (this.held?.table !== table) return this.readFromFiles(table, rows, out);
    const { data } = this.held.region.views;
    for (let i = 0; i < rows.length; i++) decode(table.encoding, data, rows[i] * storedRowBytes(table), out.floats(i));
    return undefined;
  }

  close(): void {
    for (const fd of this.files.values()) closeSync(fd);
    this.files.clear();
    this.held?.region.free();
  }

  private async readFromFiles(table: Table, rows: ArrayLike<number>, out: Tensor): Promise<void> {
    const rowBytes = storedRowBytes(table);
    const buffer = new Uint8Array(Math.min(rows.length, ROWS_AT_ONCE) * rowBytes);
    const data = new DataView(buffer.buffer);
    for (let first = 0; first < rows.length; first += ROWS_AT_ONCE) {
      const count = Math.min(ROWS_AT_ONCE, rows.length - first);
      const began = performance.now();
      const reads = Array.from({ length: count }, (_: unknown, i: number): Promise<void> => {
        return this.readRow(table, rows[first + i], buffer.subarray(i * rowBytes, (i + 1) * rowBytes), count > 1);
      });
      await Promise.all(reads);
      this.waitingMs += performance.now() - began;
      for (let i = 0; i < count; i++) decode(table.encoding, data, i * rowBytes, out.floats(first + i));
    }
  }

  private async readRow(table: Table, row: number, into: Uint8Array, inBackground: boolean): Promise<void> {
    const { scales, ...position } = table.locate(row);
    if (!scales) return this.read(position, into, inBackground);
    const codes = new Uint8Array(codeBytes(table.encoding, table.cols));
    const scaleRow = new Uint8Array(scaleRowBytes(scales, table.cols));
    await Promise.all([this.read(position, codes, inBackground), this.read(scales, scaleRow, inBackground)]);
    gatherBlocks(table.encoding, codes, scaleRow, scales, into);
  }

  /** Many rows are read side by side. For one, a trip through Node's thread pool takes longer than the read. */
  private async read({ file, offset }: FilePosition, into: Uint8Array, inBackground: boolean): Promise<void> {
    const fd = this.open(file);
    const result = inBackground ? await readAt(fd, into, 0, into.length, offset).catch(() => undefined) : undefined;
    // This also finishes a short read, and explains a failed one.
    if (result?.bytesRead !== into.length) readExactly(fd, into, offset, file);
  }
}
