import type { Backend } from "../backend.js";
import type { ExpertTable, ExpertWork } from "../expert-operands.js";
import type { KernelCall, Kernels } from "../kernels.js";
import type { Allocation } from "../memory.js";
import type { Program } from "../program.js";
import { eagerProgram } from "../program.js";
import * as attention from "./attention.js";
import * as beamSearch from "./beam-search.js";
import { experts, findExperts } from "./experts.js";
import { NodeFileReader } from "./files.js";
import * as products from "./products.js";
import * as recurrence from "./recurrence.js";
import * as routing from "./route.js";
import * as rowwise from "./rowwise.js";
import * as streams from "./streams.js";

/** The readable definition of every kernel. It is about a hundred times slower than the native ones. */
export const baselineKernels: Kernels = {
  ...products,
  ...rowwise,
  ...streams,
  ...routing,
  ...recurrence,
  ...attention,
  ...beamSearch,
  findExperts,
  experts: (table: ExpertTable, work: ExpertWork): boolean => experts(baselineKernels, table, work),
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
