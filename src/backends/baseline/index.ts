import type { Backend } from "../backend.js";
import type { ExpertTable, ExpertWork } from "../expert-operands.js";
import type { KernelCall, Kernels } from "../kernels.js";
import type { Allocation } from "../memory.js";
import type { Program } from "../program.js";
import { eagerProgram } from "../program.js";
import { attend, selectKeys, storeKeys } from "./attention.js";
import { searchCodebooks } from "./beam-search.js";
import { experts, findExperts } from "./experts.js";
import { NodeFileReader } from "./files.js";
import { checksum, encode, multiply, pack, packCells, packColumns, quantize, tabulate } from "./products.js";
import { convolve, deltaRule } from "./recurrence.js";
import { route } from "./route.js";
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
  route,
  findExperts,
  experts: (table: ExpertTable, work: ExpertWork): boolean => experts(baselineKernels, table, work),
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
  compile: (calls: readonly KernelCall[]): Program => eagerProgram(baselineKernels, calls),
  openReader: (): NodeFileReader => new NodeFileReader(),
  close(): void {},
};
