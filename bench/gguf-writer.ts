import { writeAtomically } from "../src/platform/files.js";

/** A metadata value as it is stored: its type, then its bytes. */
export type Value = Buffer;

export interface TensorSource {
  name: string;
  /** Innermost dimension first. */
  shape: number[];
  typeId: number;
  bytes: number;
  data(): Iterable<Buffer>;
}

const ALIGNMENT_BYTES = 32;
const [UINT32, INT32, FLOAT32, STRING, ARRAY] = [4, 5, 6, 8, 9];

const u32 = (x: number): Buffer => Buffer.from(Uint32Array.of(x).buffer);
const u64 = (x: number): Buffer => Buffer.from(BigUint64Array.of(BigInt(x)).buffer);
const text = (s: string): Buffer => Buffer.concat([u64(Buffer.byteLength(s)), Buffer.from(s)]);
const array = (type: number, items: Buffer[]): Value =>
  Buffer.concat([u32(ARRAY), u32(type), u64(items.length), ...items]);
const padding = (bytes: number): number => -bytes & (ALIGNMENT_BYTES - 1);

export const uint = (x: number): Value => Buffer.concat([u32(UINT32), u32(x)]);
export const float = (x: number): Value => Buffer.concat([u32(FLOAT32), Buffer.from(Float32Array.of(x).buffer)]);
export const string = (s: string): Value => Buffer.concat([u32(STRING), text(s)]);
export const ints = (xs: number[]): Value => array(INT32, xs.map(u32));
export const strings = (xs: string[]): Value => array(STRING, xs.map(text));

function* chunks(metadata: Record<string, Value>, tensors: TensorSource[]): Generator<Buffer> {
  const entries = Object.entries(metadata);
  const parts = [Buffer.from("GGUF"), u32(3), u64(tensors.length), u64(entries.length)];
  for (const [key, value] of entries) parts.push(text(key), value);
  let offset = 0;
  for (const { name, shape, typeId, bytes } of tensors) {
    parts.push(text(name), u32(shape.length), ...shape.map(u64), u32(typeId), u64(offset));
    offset += bytes + padding(bytes);
  }
  const header = Buffer.concat(parts);
  yield header;
  yield Buffer.alloc(padding(header.length));
  for (const tensor of tensors) {
    yield* tensor.data();
    yield Buffer.alloc(padding(tensor.bytes));
  }
}

/** Asks each tensor for its data in turn, so a file may be far larger than memory. */
export function writeGguf(path: string, metadata: Record<string, Value>, tensors: TensorSource[]): void {
  writeAtomically(path, chunks(metadata, tensors));
}
