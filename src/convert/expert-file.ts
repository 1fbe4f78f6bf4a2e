// The file of one layer's experts: its codebooks, if it has any, and then a record for each expert.
import { statSync } from "node:fs";
import { decodeRow } from "../backends/baseline/products.js";
import { advance, bytesAt } from "../backends/memory.js";
import { TierwiseError } from "../errors.js";
import { type ExpertRecords, recordLayout, sealRecord } from "../formats/expert-records.js";
import { bookValues, packedRecords, recordsEnd } from "../formats/packed/pack.js";
import { readExactly, withFile } from "../platform/files.js";
import { floatToHalf } from "../quant/half.js";
import { CELL_COLS, isVq, type VqShape, vqEncoding } from "../quant/vq.js";
import type { ExpertBank } from "../store/experts/bank.js";
import type { MatrixSource } from "../store/sources/source.js";
import { SAMPLE_VECTORS, trainCodebooks } from "./codebooks.js";
import type { OutputFile } from "./output.js";
import type { Tools } from "./tools.js";
import { checkPaddedRecord } from "./verify.js";
import { encodeMatrix, MAX_VQ_COLS, normalizeRow, type RowReader, UnscalableRow } from "./vq-matrix.js";

/** Codebooks are trained on rows of at least this many experts, where a layer has them. */
const SAMPLED_EXPERTS = 16;

const spread = (index: number, count: number, size: number): number => Math.floor(((index + 0.5) * size) / count);

export class ExpertFile implements OutputFile {
  readonly name: string;
  readonly bytes: number;
  readonly records: ExpertRecords;

  constructor(
    private readonly bank: ExpertBank,
    private readonly tools: Tools,
  ) {
    const { encoder } = tools;
    const shapes = bank.shapes.map(({ encoding, rows, cols }, matrix: number) => {
      if (!encoder) return { encoding, rows, cols };
      if (cols % CELL_COLS !== 0 || cols > MAX_VQ_COLS) {
        throw new TierwiseError(
          `The experts of layer ${bank.layer} have rows of ${cols} weights, and ${encoder.codec.name} needs a multiple of ${CELL_COLS}, up to ${MAX_VQ_COLS}. Use --experts keep.`,
        );
      }
      const train = (): Float32Array => trainCodebooks(encoder, this.sample(matrix));
      return { encoding: vqEncoding(encoder.codec, train), rows, cols };
    });
    this.name = `experts-${bank.layer}.bin`;
    this.records = packedRecords(this.name, bank.layer, bank.experts, shapes);
    this.bytes = recordsEnd(this.records);
  }

  /** After a crash, the end of a file may be anything. Records are kept for as long as their checksums are right. */
  intactBytes(path: string): number {
    const { offset, recordBytes, experts } = this.records;
    const written = Math.min(experts, Math.floor((statSync(path).size - offset) / recordBytes));
    if (written < 1) return 0;
    const head = this.codebooks();
    return withFile(path, (fd: number): number => {
      const read = (at: number, bytes: number): Uint8Array => {
        const into = this.tools.buffer(bytes);
        readExactly(fd, into, at, path);
        return into;
      };
      if (!head.equals(read(0, offset))) return 0;
      let expert = 0;
      while (expert < written && this.isIntact(expert, read(offset + expert * recordBytes, recordBytes))) expert++;
      return offset + expert * recordBytes;
    });
  }

  *contents(from: number): Iterable<Uint8Array> {
    const { offset, recordBytes, experts } = this.records;
    if (from < offset) yield this.codebooks();
    for (let expert = Math.max(0, from - offset) / recordBytes; expert < experts; expert++) yield this.record(expert);
  }

  private isIntact(expert: number, record: Uint8Array): boolean {
    try {
      checkPaddedRecord(this.records, expert, record);
      return true;
    } catch {
      return false;
    }
  }

  private codebooks(): Buffer {
    const head = Buffer.alloc(this.records.offset);
    for (const [matrix, { encoding }] of this.records.shapes.filter(isVq).entries()) {
      const first = matrix * bookValues(encoding.codec);
      for (const [i, value] of encoding.books().entries()) head.writeUInt16LE(floatToHalf(value), 2 * (first + i));
    }
    return head;
  }

  private record(expert: number): Uint8Array {
    const { reader, encoder } = this.tools;
    const { shapes, recordBytes } = this.records;
    const record = this.tools.buffer(recordBytes);
    const sources = reader.checkedSources(this.bank, expert);
    for (const [matrix, place] of recordLayout(shapes).places.entries()) {
      const source = sources[matrix];
      if (encoder) {
        const out = new DataView(record.buffer, record.byteOffset, record.length);
        this.withRows(source, expert, (read) => encodeMatrix(encoder, shapes[matrix] as VqShape, read, out, place));
      } else if (isVq(source)) {
        const cells = reader.read(source);
        record.set(bytesAt(cells, place.bytes), place.at);
        record.set(bytesAt(advance(cells, place.bytes), 2 * source.rows), place.scalesAt);
      } else reader.copyRows(source, record.subarray(place.at));
    }
    sealRecord(this.records, expert, record);
    return record;
  }

  /** Normalised rows from all over one of the layer's three matrices. Rows of zeros teach nothing. */
  private sample(matrix: number): Float32Array {
    const { bank } = this;
    const { rows, cols } = bank.shapes[matrix];
    const wantedRows = Math.ceil((SAMPLE_VECTORS * CELL_COLS) / cols);
    const experts = Math.min(bank.experts, wantedRows, Math.max(SAMPLED_EXPERTS, Math.ceil(wantedRows / rows)));
    const rowsEach = Math.min(rows, Math.floor(wantedRows / experts));
    const sample = new Float32Array(experts * rowsEach * cols);
    let filled = 0;
    for (let i = 0; i < experts; i++) {
      const expert = spread(i, experts, bank.experts);
      this.withRows(this.tools.reader.checkedSources(bank, expert)[matrix], expert, (read: RowReader): void => {
        for (let j = 0; j < rowsEach; j++) {
          const row = sample.subarray(filled, filled + cols);
          read(spread(j, rowsEach, rows), row);
          if (normalizeRow(row) !== 0) filled += cols;
        }
      });
    }
    return sample.subarray(0, filled);
  }

  private withRows(source: MatrixSource, expert: number, use: (read: RowReader) => void): void {
    const matrix = this.tools.reader.read(source);
    try {
      use((row: number, out: Float32Array): void => decodeRow(matrix, row, out));
    } catch (error) {
      if (!(error instanceof UnscalableRow)) throw error;
      throw new TierwiseError(
        `Expert ${expert} of layer ${this.bank.layer} in ${source.extents[0].file} has weights that are NaN, infinite or absurdly large. Download the model again.`,
      );
    }
  }
}
