import { TierwiseError } from "../../errors.js";
import { refusePlaceholder } from "../../platform/file-errors.js";
import { readChunks } from "../../platform/files.js";
import type { TensorLocation } from "../checkpoint.js";
import { FileCursor } from "../file-cursor.js";
import { damaged, quoted } from "../refusals.js";
import { checkPlacement, isCount, MAX_DIMENSIONS, MAX_TENSORS, tensorBytes } from "../tensor-table.js";
import { type Metadata, readCount, readMetadata, readName } from "./metadata.js";
import { tensorEncoding } from "./types.js";

const MAGIC = "GGUF";
const TENSOR_COUNT_AT = 8;
const METADATA_AT = 16;
const DEFAULT_ALIGNMENT = 32;

/** One file: a whole model, or a part of a split one. */
export interface GgufFile extends Metadata {
  readonly tensors: readonly TensorLocation[];
}

function checkSignature(cursor: FileCursor): void {
  const { path } = cursor;
  const start = cursor.peekText(256);
  // A file cut inside the magic is incomplete, not foreign.
  if (!MAGIC.startsWith(start.slice(0, MAGIC.length))) {
    refusePlaceholder(start, path);
    throw new TierwiseError(`${path} is not a GGUF file. Give a .gguf file, or a folder of safetensors.`);
  }
  cursor.skip(MAGIC.length);
  const version = cursor.u32();
  if (version === 2 || version === 3) return;
  const kind = version === 2 << 24 || version === 3 << 24 ? "a big-endian GGUF" : `GGUF version ${version}`;
  throw new TierwiseError(`${path} is ${kind}, which is unsupported. Use a little-endian file of version 2 or 3.`);
}

function alignmentOf({ values }: Metadata, path: string): number {
  const alignment = values.get("general.alignment") ?? DEFAULT_ALIGNMENT;
  if (isCount(alignment) && Number.isInteger(Math.log2(alignment))) return alignment;
  throw damaged(path, "general.alignment is not a power of two");
}

/** The offset is still counted from the start of the data. */
function readTensor(cursor: FileCursor, alignment: number, architecture: unknown): TensorLocation {
  const file = cursor.path;
  const name = readName(cursor);
  const dimensions = cursor.u32();
  if (dimensions > MAX_DIMENSIONS) throw damaged(file, `tensor ${quoted(name)} claims ${dimensions} dimensions`);
  const shape = Array.from({ length: dimensions }, (): number => cursor.u64()).reverse();
  const type = cursor.u32();
  const offset = cursor.u64();
  const encoding = tensorEncoding(file, name, type, architecture);
  if (offset % alignment !== 0) throw damaged(file, `tensor ${quoted(name)} is not aligned to ${alignment} bytes`);
  return { name, file, offset, bytes: tensorBytes(file, name, encoding, shape), encoding, shape };
}

/** `wholeBytes` is the file's real size, where only its start is at hand. */
export function readGgufFile(path: string, wholeBytes?: number): GgufFile {
  return FileCursor.over(path, (cursor: FileCursor): GgufFile => {
    checkSignature(cursor);
    const length = readCount(cursor, MAX_TENSORS, "tensors");
    const metadata = readMetadata(cursor);
    const alignment = alignmentOf(metadata, path);
    const architecture = metadata.values.get("general.architecture");
    const listed = Array.from({ length }, (): TensorLocation => readTensor(cursor, alignment, architecture));
    const dataStart = Math.ceil(cursor.position / alignment) * alignment;
    const tensors = listed.map(
      (tensor: TensorLocation): TensorLocation => ({ ...tensor, offset: dataStart + tensor.offset }),
    );
    checkPlacement(path, tensors, wholeBytes ?? cursor.fileBytes);
    return { ...metadata, tensors };
  });
}

/** The start of a GGUF as a GGUF of its own, with all the metadata and no tensors. */
export function metadataOnly(path: string): { bytes: number; contents(): Iterable<Uint8Array> } {
  const bytes = FileCursor.over(path, (cursor: FileCursor): number => {
    cursor.skip(METADATA_AT);
    readMetadata(cursor);
    return cursor.position;
  });
  return {
    bytes,
    *contents(): Iterable<Uint8Array> {
      yield* readChunks(path, 0, TENSOR_COUNT_AT);
      yield new Uint8Array(METADATA_AT - TENSOR_COUNT_AT);
      yield* readChunks(path, METADATA_AT, bytes - METADATA_AT);
    },
  };
}
