import { type Encoding, encodedBytes } from "../quant/encoding.js";
import type { TensorLocation, Tensors } from "./checkpoint.js";
import { damaged, incomplete, quoted } from "./refusals.js";

/** The largest releases have a few hundred thousand, with a tensor and a scale for each matrix of each expert. */
export const MAX_TENSORS = 2 ** 21;
export const MAX_DIMENSIONS = 8;

export const isCount = (value: unknown): value is number => Number.isSafeInteger(value) && (value as number) >= 0;

export const byName = (a: TensorLocation, b: TensorLocation): number => (a.name < b.name ? -1 : 1);

/** One name for the same tensor of all of a layer's experts. */
export const withoutExpertNumber = (name: string): string => name.replace(/\.experts\.\d+\./, ".experts.#.");

/** The stored size of a tensor, once its shape is known to be possible. */
export function tensorBytes(path: string, name: string, encoding: Encoding, shape: readonly number[]): number {
  const values = shape.reduce((product: number, size: number): number => product * size, 1);
  if ((shape.at(-1) ?? 1) % encoding.blockValues !== 0) {
    throw damaged(path, `the rows of tensor ${quoted(name)} are not whole ${encoding.name} blocks`);
  }
  const bytes = encodedBytes(encoding, values);
  if (!shape.every(isCount) || !isCount(bytes)) {
    throw damaged(path, `tensor ${quoted(name)} has the impossible shape [${shape.join(", ")}]`);
  }
  return bytes;
}

/** Refuses one file's tensors unless each has bytes of its own, all inside the file. */
export function checkPlacement(path: string, tensors: readonly TensorLocation[], fileBytes: number): void {
  let end = 0;
  const inOrder = tensors.toSorted((a: TensorLocation, b: TensorLocation): number => a.offset - b.offset);
  for (const { name, offset, bytes } of inOrder) {
    if (!isCount(offset + bytes)) throw damaged(path, `tensor ${quoted(name)} has an impossible offset`);
    if (offset < end && bytes > 0) throw damaged(path, `tensor ${quoted(name)} overlaps another`);
    end = Math.max(end, offset + bytes);
  }
  if (end > fileBytes) throw incomplete(path, fileBytes, end);
}

/** Adds one file's tensors to a model's. */
export function addTensors(
  table: Tensors & { set(name: string, tensor: TensorLocation): void },
  tensors: readonly TensorLocation[],
): void {
  for (const tensor of tensors) {
    const earlier = table.get(tensor.name);
    if (earlier) throw damaged(tensor.file, `tensor ${quoted(tensor.name)} is already in ${earlier.file}`);
    if (table.size === MAX_TENSORS) throw damaged(tensor.file, `the model has more than ${MAX_TENSORS} tensors`);
    table.set(tensor.name, tensor);
  }
}
