import type { GpuApi } from "./device.js";

/** The hardware on which each API's kernels have passed the suite. docs/gpu.md has the details. */
export const TESTED_ON: Record<GpuApi, string> = {
  cuda: "has not been checked on a real card",
  webgpu: "has not been checked on a real card",
};
