import { TierwiseError } from "../../errors.js";
import { refusePlaceholder } from "../../platform/file-errors.js";
import { isRecord, parseJsonObject } from "../../platform/json.js";
import type { Encoding } from "../../quant/encoding.js";
import { ENCODINGS } from "../../quant/encodings.js";
import type { TensorLocation } from "../checkpoint.js";
import { FileCursor } from "../file-cursor.js";
import { damaged, quoted, unsupportedType } from "../refusals.js";
import { checkPlacement, isCount, MAX_DIMENSIONS, tensorBytes } from "../tensor-table.js";

/** The format's own limit. */
export const MAX_HEADER_BYTES = 100_000_000;

/** Safetensors spells the plain number types as we do. */
const DTYPES = new Map<string, Encoding>();
for (const encoding of Object.values(ENCODINGS)) if (encoding.blockValues === 1) DTYPES.set(encoding.name, encoding);

const isCounts = (value: unknown): value is number[] =>
  Array.isArray(value) && value.length <= MAX_DIMENSIONS && value.every(isCount);

function locate(file: string, name: string, entry: unknown, dataStart: number): TensorLocation {
  const { dtype, shape, data_offsets: range } = isRecord(entry) ? entry : ({} as Record<string, unknown>);
  if (typeof dtype !== "string" || !isCounts(shape) || !isCounts(range) || range.length !== 2) {
    throw damaged(file, `tensor ${quoted(name)} lacks a valid dtype, shape or data_offsets`);
  }
  const encoding = DTYPES.get(dtype);
  if (!encoding) throw unsupportedType(file, name, quoted(dtype));
  const bytes = tensorBytes(file, name, encoding, shape);
  const [start, end] = range;
  if (end - start !== bytes) {
    throw damaged(file, `tensor ${quoted(name)} has ${end - start} bytes, but its shape needs ${bytes}`);
  }
  return { name, file, offset: dataStart + start, bytes, encoding, shape };
}

/**
 * The file is a 64-bit length, a JSON table of that length, and the data. `wholeBytes` is its real size, where only
 * its start is at hand.
 */
export function readSafetensorsFile(path: string, wholeBytes?: number): TensorLocation[] {
  return FileCursor.over(path, (cursor: FileCursor): TensorLocation[] => {
    const start = cursor.peekText(256);
    const headerBytes = cursor.u64();
    if (headerBytes > MAX_HEADER_BYTES) {
      refusePlaceholder(start, path);
      throw new TierwiseError(`${path} is not a safetensors file, or its start is damaged. Download it again.`);
    }
    const header = parseJsonObject(cursor.text(headerBytes), `The header of ${path}`);
    const tensors = Object.keys(header)
      .filter((name: string): boolean => name !== "__metadata__")
      .map((name: string): TensorLocation => locate(path, name, header[name], cursor.position));
    checkPlacement(path, tensors, wholeBytes ?? cursor.fileBytes);
    return tensors;
  });
}
