import { cardKernelsCalling } from "../../src/backends/gpu/device.js";
import { Tensor } from "../../src/backends/tensor.js";

/** A copy of a kernel's arguments, with each span in the place that `move` gives for it. What was shared stays so. */
export function moveSpans(value, move, copies = new Map()) {
  if (typeof value !== "object" || value === null || "decodeBlock" in value || "cellBytes" in value) return value;
  if (!copies.has(value)) copies.set(value, copyOf(value, move, copies));
  return copies.get(value);
}

function copyOf(value, move, copies) {
  if (Array.isArray(value)) return value.map((item) => moveSpans(item, move, copies));
  if (!("region" in value)) {
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, moveSpans(item, move, copies)]));
  }
  const { region, offset } = move(value);
  return value instanceof Tensor
    ? new Tensor(region, offset, value.rows, value.cols, value.stride)
    : { ...value, region, offset };
}

/** A table of `CardKernels` that hands each call to `take`, as a `CardCall`. */
export const deviceKernelsCalling = (take) => cardKernelsCalling((call) => void take(call));
