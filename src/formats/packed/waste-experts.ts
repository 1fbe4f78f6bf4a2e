import { existsSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { TierwiseError } from "../../errors.js";
import { readExactly, withFile } from "../../platform/files.js";
import { decode } from "../../quant/encoding.js";
import { F16 } from "../../quant/plain.js";
import { BLOCK_ROWS, CELL_COLS, type VqCodec, vqCodec, vqEncoding } from "../../quant/vq.js";
import { type ExpertRecords, RECORD_ALIGNMENT, type RecordShape, recordLayout } from "../expert-records.js";
import { damaged, incomplete, missingPart } from "../refusals.js";
import type { BankEntry, Manifest } from "./waste-manifest.js";

const CODEBOOKS_FILE = "codebooks.bin";
/** Converters do not fill it in reliably, so books are found by position alone. */
const BOOK_HEADER_BYTES = 16;
/** Offsets in a record's header have 32 bits, and reads and checksums take 31. */
const MAX_RECORD_BYTES = 2 ** 30;

const bookBytes = ({ entries }: VqCodec): number => BOOK_HEADER_BYTES + entries * CELL_COLS * F16.blockBytes;

/** The size of one of a container's files, which must be there. */
export function sizeOfPart(path: string): number {
  if (!existsSync(path)) throw missingPart(path);
  const stats = statSync(path);
  if (!stats.isFile()) throw damaged(path, "it is not a regular file");
  return stats.size;
}

function requireBytes(path: string, bytes: number): void {
  const size = sizeOfPart(path);
  if (size < bytes) throw incomplete(path, size, bytes);
}

function codecOf(path: string, quant: Manifest["expert_quant"]): VqCodec {
  const { stages, entries, vec_dim, index_block, index_bits } = quant;
  const codec = vqCodec(stages, entries, index_bits);
  if (codec && vec_dim === CELL_COLS && index_block === BLOCK_ROWS) return codec;
  throw new TierwiseError(
    `${path} has experts of ${stages} stages, ${entries} entries, vec_dim ${vec_dim}, index_block ${index_block} and ` +
      `index_bits ${index_bits}, which is unsupported. Convert the model again, as VQ3R or VQ4P.`,
  );
}

function readBooks(path: string, codec: VqCodec, first: number): Float32Array {
  const stored = new Uint8Array(codec.stages * bookBytes(codec));
  withFile(path, (fd: number): void => readExactly(fd, stored, first * bookBytes(codec), path));
  const bookValues = codec.entries * CELL_COLS;
  const values = new Float32Array(codec.stages * bookValues);
  for (let stage = 0; stage < codec.stages; stage++) {
    const book = values.subarray(stage * bookValues, (stage + 1) * bookValues);
    decode(F16, new DataView(stored.buffer), stage * bookBytes(codec) + BOOK_HEADER_BYTES, book);
    if (!book.every(Number.isFinite)) throw damaged(path, `codebook ${first + stage} holds a value that is not finite`);
  }
  return values;
}

/** Describes each layer's bank of experts, once the sizes of its files agree with the manifest at `path`. */
export function readExpertBanks(path: string, { config, expert_quant, layers }: Manifest): Map<number, ExpertRecords> {
  const codec = codecOf(path, expert_quant);
  const booksPath = join(dirname(path), CODEBOOKS_FILE);
  const [width, hidden] = [config.moe_intermediate_size, config.routed_expert_hidden_size || config.hidden_size];
  if (width % CELL_COLS !== 0 || hidden % CELL_COLS !== 0) {
    throw damaged(path, `experts of ${width} x ${hidden} are not made of runs of ${CELL_COLS} columns`);
  }

  function describe(layer: number, { file: name, experts, bytes, codebook_base: base }: BankEntry): ExpertRecords {
    const shape = (matrix: number, rows: number, cols: number): RecordShape => ({
      encoding: vqEncoding(codec, (): Float32Array => readBooks(booksPath, codec, base + matrix * codec.stages)),
      rows,
      cols,
    });
    const shapes = [shape(0, width, hidden), shape(1, width, hidden), shape(2, hidden, width)];
    const [recordBytes, neededBytes] = [bytes / experts, recordLayout(shapes).recordBytes];
    if (recordBytes % RECORD_ALIGNMENT !== 0 || recordBytes < neededBytes || recordBytes > MAX_RECORD_BYTES) {
      throw damaged(path, `layer ${layer} has ${bytes} bytes for ${experts} experts of ${neededBytes} bytes each`);
    }
    const file = join(dirname(path), name);
    requireBytes(file, bytes);
    requireBytes(booksPath, (base + shapes.length * codec.stages) * bookBytes(codec));
    return { layer, shapes, codebookBase: base, file, offset: 0, recordBytes, experts };
  }

  return new Map(Object.entries(layers).map(([layer, bank]) => [Number(layer), describe(Number(layer), bank)]));
}
