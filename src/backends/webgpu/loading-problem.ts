/** What the binaries of the package `webgpu` link against. */
const SYSTEM_NEEDS: Partial<Record<NodeJS.Platform, string>> = {
  linux: "glibc 2.34 and the libstdc++ of GCC 12, as in Ubuntu 22.04 and Debian 12",
  darwin: "macOS 15 or later",
};

export const firstLine = (error: unknown): string => String((error as Error).message ?? error).split("\n")[0];

/** Explains why the package could not be imported. The text completes "WebGPU is unavailable: ". */
export function loadingProblem(error: unknown, platform: NodeJS.Platform = process.platform): string {
  const { code } = error as NodeJS.ErrnoException;
  if (code === "ERR_MODULE_NOT_FOUND") return "the optional package webgpu is not installed";
  const problem = `the package webgpu does not load (${firstLine(error)})`;
  const needs = code === "ERR_DLOPEN_FAILED" ? SYSTEM_NEEDS[platform] : undefined;
  return needs ? `${problem}. It needs ${needs}` : problem;
}
