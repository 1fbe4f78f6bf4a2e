import { u64 } from "./gguf.js";

/**
 * A safetensors file's bytes. A tensor is `{ name, shape, dtype?, data?, range? }`; by default it is F32 zeros, placed
 * after the one before. Nothing is checked, so that tests can write bad files.
 */
export function safetensorsBytes(tensors, metadata = { format: "pt" }) {
  const entries = [["__metadata__", metadata]];
  const blocks = [];
  let next = 0;
  for (const {
    name,
    shape,
    dtype = "F32",
    range,
    data = new Float32Array(shape.reduce((a, b) => a * b, 1)),
  } of tensors) {
    entries.push([name, { dtype, shape, data_offsets: range ?? [next, next + data.byteLength] }]);
    blocks.push(Buffer.from(data.buffer, data.byteOffset, data.byteLength));
    next += data.byteLength;
  }
  const header = Buffer.from(JSON.stringify(Object.fromEntries(entries)));
  return Buffer.concat([u64(header.length), header, ...blocks]);
}
