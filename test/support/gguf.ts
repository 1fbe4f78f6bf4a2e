import { writeFileSync } from "node:fs";

export const u32 = (value) => Buffer.from(Uint32Array.of(value).buffer);
export const u64 = (value) => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
const text = (value) => Buffer.concat([u64(Buffer.byteLength(value)), Buffer.from(value)]);

/** A value's GGUF type and bytes. Give `{ type, bytes }` for any type that a plain value does not imply. */
function typed(value) {
  if (typeof value === "string") return { type: 8, bytes: text(value) };
  if (typeof value === "boolean") return { type: 7, bytes: Buffer.of(Number(value)) };
  if (typeof value === "bigint") return { type: 10, bytes: u64(value) };
  if (Number.isInteger(value)) return { type: value < 0 ? 5 : 4, bytes: u32(value) };
  if (typeof value === "number") return float32(value);
  if (!Array.isArray(value)) return value;
  const fractional = value.some((item) => typeof item === "number" && !Number.isInteger(item));
  const isWide = value.some((item) => typeof item === "bigint" || (Number.isInteger(item) && item >= 2 ** 32));
  const items = value.map(
    fractional ? float32 : (item) => typed(isWide && Number.isInteger(item) ? BigInt(item) : item),
  );
  const bytes = Buffer.concat([u32(items[0]?.type ?? 4), u64(items.length), ...items.map((item) => item.bytes)]);
  return { type: 9, bytes };
}
const float32 = (value) => ({ type: 6, bytes: Buffer.from(Float32Array.of(Number(value)).buffer) });

/**
 * A GGUF's bytes. A tensor is `{ name, shape, type?, data?, offset? }`, with the shape outermost first; by default it is
 * F32 zeros, placed after the one before. Nothing is checked, so that tests can write bad files.
 */
export function ggufBytes(metadata, tensors = [], { version = 3, alignment = 32 } = {}) {
  const padded = (bytes) => Buffer.concat([bytes], Math.ceil(bytes.length / alignment) * alignment);
  const header = [Buffer.from("GGUF"), u32(version), u64(tensors.length), u64(Object.keys(metadata).length)];
  for (const [key, value] of Object.entries(metadata)) {
    const { type, bytes } = typed(value);
    header.push(text(key), u32(type), bytes);
  }
  const blocks = [];
  let next = 0;
  for (const { name, shape, type = 0, offset, data = new Float32Array(shape.reduce((a, b) => a * b, 1)) } of tensors) {
    header.push(text(name), u32(shape.length), ...shape.toReversed().map(u64), u32(type), u64(offset ?? next));
    blocks.push(padded(Buffer.from(data.buffer, data.byteOffset, data.byteLength)));
    next += blocks.at(-1).length;
  }
  return Buffer.concat([tensors.length > 0 ? padded(Buffer.concat(header)) : Buffer.concat(header), ...blocks]);
}

export function writeGguf(path, metadata, tensors = [], options = {}) {
  writeFileSync(path, ggufBytes(metadata, tensors, options));
  return path;
}

/** Writes one part for each list of tensors, as `STEM-00001-of-0000N.gguf`, and gives their paths. */
export function writeSplitGguf(stem, metadata, parts) {
  const digits = (number) => String(number).padStart(5, "0");
  return parts.map((tensors, index) => {
    const split = { "split.no": index, "split.count": parts.length, "split.tensors.count": parts.flat().length };
    const path = `${stem}-${digits(index + 1)}-of-${digits(parts.length)}.gguf`;
    return writeGguf(path, index === 0 ? { ...metadata, ...split } : split, tensors);
  });
}
