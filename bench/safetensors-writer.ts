import { statSync, truncateSync } from "node:fs";
import { writeAtomically } from "../src/platform/files.js";
import { count } from "./noise-tensors.js";

const DTYPE_BYTES = { I64: 8, BF16: 2, F8_E4M3: 1 };

export interface Entry {
  name: string;
  dtype: keyof typeof DTYPE_BYTES;
  shape: number[];
  /** Without it the tensor is zeros, in a hole at the end of the file that takes no room on disk. */
  data?(): Iterable<Buffer>;
}

/** The order of the safetensors library, which puts an expert's codes together and its scales elsewhere. */
const inFileOrder = (a: Entry, b: Entry): number =>
  Number(!a.data) - Number(!b.data) || DTYPE_BYTES[b.dtype] - DTYPE_BYTES[a.dtype] || (a.name < b.name ? -1 : 1);

function* chunks(header: Buffer, entries: Entry[]): Generator<Buffer> {
  yield Buffer.from(BigUint64Array.of(BigInt(header.length)).buffer);
  yield header;
  for (const entry of entries) yield* entry.data?.() ?? [];
}

export function writeSafetensors(path: string, unordered: Entry[]): void {
  const entries = [...unordered].sort(inFileOrder);
  const table: Record<string, unknown> = {};
  let [end, holeBytes] = [0, 0];
  for (const { name, dtype, shape, data } of entries) {
    const bytes = count(shape) * DTYPE_BYTES[dtype];
    table[name] = { dtype, shape, data_offsets: [end, end + bytes] };
    end += bytes;
    if (!data) holeBytes += bytes;
  }
  const text = JSON.stringify(table);
  writeAtomically(path, chunks(Buffer.from(text.padEnd(Math.ceil(text.length / 8) * 8)), entries));
  truncateSync(path, statSync(path).size + holeBytes);
}
