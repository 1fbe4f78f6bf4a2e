import type { Backend } from "../backend.js";
import type { Kernels } from "../kernels.js";
import type { Allocation } from "../memory.js";
import { attend, selectKeys, storeKeys } from "./attention.js";
import { searchCodebooks } from "./beam-search.js";
import { NodeFileReader } from "./files.js";
import { checksum, encode, multiply, pack, packCells, packColumns, quantize, tabulate } from "./products.js";
import { convolve, deltaRule } from "./recurrence.js";
import { agreement, blend, center, decay, gate, mix, norm, read, rotate, sumRows, write } from "./rowwise.js";

/** The readable definition of every kernel. It is about a hundred times slower than the native ones. */
export const baselineKernels: Kernels = {
  write,
  read,
  pack,
  packColumns,
  encode,
  packCells,
  quantize,
  tabulate,
  multiply,
  checksum,
  searchCodebooks,
  norm,
  mix,
  gate,
  rotate,
  center,
  agreement,
  decay,
  blend,
  sumRows,
  convolve,
  deltaRule,
  storeKeys,
  selectKeys,
  attend,
};

function allocate(bytes: number): Allocation {
  const buffer = new ArrayBuffer(bytes);
  return { base: 0, buffer: (): ArrayBuffer => buffer, free(): void {} };
}

export const baselineBackend: Backend = {
  name: "baseline",
  kernels: baselineKernels,
  allocate,
  openReader: (): NodeFileReader => new NodeFileReader(),
  close(): void {},
};
