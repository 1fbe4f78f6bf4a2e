import { FileCursor } from "../file-cursor.js";
import { damaged, quoted } from "../refusals.js";

// Each limit is far above any real file, and keeps a false count from costing much time or memory.
const MAX_KEYS = 2 ** 16;
const MAX_NAME_BYTES = 2 ** 12;
/** Room for a whole `tokenizer.json`, which some files carry. */
const MAX_STRING_BYTES = 64 * 2 ** 20;
const MAX_LIST_LENGTH = 2 ** 23;
/** Over all arrays but the tokenizer's lists. */
const MAX_ARRAY_VALUES = 2 ** 20;
const MAX_ARRAY_DEPTH = 4;
const MAX_METADATA_BYTES = 512 * 2 ** 20;

const STRING = 8;
const ARRAY = 9;

interface Scalar {
  readonly bytes: number;
  read(buffer: Buffer, at: number): number | bigint | boolean;
}

const narrowed = (value: bigint): number | bigint => (Number.isSafeInteger(Number(value)) ? Number(value) : value);

const SCALARS: Readonly<Record<number, Scalar | undefined>> = {
  0: { bytes: 1, read: (buffer: Buffer, at: number): number => buffer.readUInt8(at) },
  1: { bytes: 1, read: (buffer: Buffer, at: number): number => buffer.readInt8(at) },
  2: { bytes: 2, read: (buffer: Buffer, at: number): number => buffer.readUInt16LE(at) },
  3: { bytes: 2, read: (buffer: Buffer, at: number): number => buffer.readInt16LE(at) },
  4: { bytes: 4, read: (buffer: Buffer, at: number): number => buffer.readUInt32LE(at) },
  5: { bytes: 4, read: (buffer: Buffer, at: number): number => buffer.readInt32LE(at) },
  6: { bytes: 4, read: (buffer: Buffer, at: number): number => buffer.readFloatLE(at) },
  7: { bytes: 1, read: (buffer: Buffer, at: number): boolean => buffer[at] !== 0 },
  10: { bytes: 8, read: (buffer: Buffer, at: number): number | bigint => narrowed(buffer.readBigUInt64LE(at)) },
  11: { bytes: 8, read: (buffer: Buffer, at: number): number | bigint => narrowed(buffer.readBigInt64LE(at)) },
  12: { bytes: 8, read: (buffer: Buffer, at: number): number => buffer.readDoubleLE(at) },
};

/** One of the tokenizer's lists, left in the file until it is asked for. */
export interface ListLocation {
  readonly offset: number;
  readonly bytes: number;
  readonly type: number;
  readonly length: number;
}

export interface Metadata {
  /** An integer beyond 2^53 is a bigint. */
  readonly values: ReadonlyMap<string, unknown>;
  readonly lists: ReadonlyMap<string, ListLocation>;
}

/** A 64-bit count of `what`, refused above `limit`. */
export function readCount(cursor: FileCursor, limit: number, what: string): number {
  const count = cursor.u64();
  if (count > limit) throw damaged(cursor.path, `it claims ${BigInt(count)} ${what}, and the limit is ${limit}`);
  return count;
}

export const readName = (cursor: FileCursor): string =>
  cursor.text(readCount(cursor, MAX_NAME_BYTES, "bytes in a name"));

function readStringLength(cursor: FileCursor): number {
  const bytes = readCount(cursor, MAX_STRING_BYTES, "bytes in a string");
  if (cursor.position + bytes > MAX_METADATA_BYTES) {
    throw damaged(cursor.path, `its metadata takes more than ${MAX_METADATA_BYTES} bytes`);
  }
  return bytes;
}

function scalarOf(cursor: FileCursor, type: number): Scalar {
  const scalar = SCALARS[type];
  if (!scalar) throw damaged(cursor.path, `the value at byte ${cursor.position} cannot have type ${type}`);
  return scalar;
}

function readItem(cursor: FileCursor, type: number): string | number | bigint | boolean {
  if (type === STRING) return cursor.text(readStringLength(cursor));
  const { bytes, read } = scalarOf(cursor, type);
  return cursor.field(bytes, read);
}

function readValue(cursor: FileCursor, type: number, budget: { values: number }, depth: number): unknown {
  if (type !== ARRAY) return readItem(cursor, type);
  if (depth === MAX_ARRAY_DEPTH) throw damaged(cursor.path, `its arrays nest more than ${MAX_ARRAY_DEPTH} deep`);
  const itemType = cursor.u32();
  const length = readCount(cursor, budget.values, "values in an array");
  budget.values -= length;
  return Array.from({ length }, (): unknown => readValue(cursor, itemType, budget, depth + 1));
}

function skipList(cursor: FileCursor): ListLocation {
  const type = cursor.u32();
  const length = readCount(cursor, MAX_LIST_LENGTH, "entries in a tokenizer list");
  const offset = cursor.position;
  if (type === STRING) for (let i = 0; i < length; i++) cursor.skip(readStringLength(cursor));
  else cursor.skip(length * scalarOf(cursor, type).bytes);
  return { offset, bytes: cursor.position - offset, type, length };
}

export function readList(path: string, { offset, type, length }: ListLocation): string[] | number[] {
  return FileCursor.over(path, (cursor: FileCursor): string[] | number[] => {
    cursor.skip(offset);
    return type === STRING
      ? Array.from({ length }, (): string => String(readItem(cursor, type)))
      : Array.from({ length }, (): number => Number(readItem(cursor, type)));
  });
}

/** Reads the count of keys, then each key with its type and value. */
export function readMetadata(cursor: FileCursor): Metadata {
  const values = new Map<string, unknown>();
  const lists = new Map<string, ListLocation>();
  const budget = { values: MAX_ARRAY_VALUES };
  for (let left = readCount(cursor, MAX_KEYS, "metadata keys"); left > 0; left--) {
    const key = readName(cursor);
    if (values.has(key) || lists.has(key)) throw damaged(cursor.path, `the key ${quoted(key)} appears twice`);
    const type = cursor.u32();
    if (type === ARRAY && key.startsWith("tokenizer.")) lists.set(key, skipList(cursor));
    else values.set(key, readValue(cursor, type, budget, 0));
  }
  return { values, lists };
}
