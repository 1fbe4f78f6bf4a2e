// The part of CUDA's driver API that is used. test/cuda/header.slow.ts holds all of it against cuda.h.
import { NoCards } from "../gpu/device.js";

/** Handles and addresses are plain numbers: those of 64-bit systems stay below 2^53. */
const KOFFI_TYPES = {
  int: "int",
  unsigned: "unsigned int",
  byte: "uint8_t",
  size: "size_t",
  pointer: "uintptr_t",
  address: "uint64_t",
  text: "const char *",
  buffer: "void *",
  "out int": "_Out_ int *",
  "out size": "_Out_ size_t *",
  "out pointer": "_Out_ uintptr_t *",
  "out address": "_Out_ uint64_t *",
  "out text": "_Out_ const char **",
} as const;

type Kind = keyof typeof KOFFI_TYPES;
const LAUNCH_SIZES = ["unsigned", "unsigned", "unsigned", "unsigned", "unsigned", "unsigned", "unsigned"] as const;

/** By exported symbol, the kinds of the arguments. Each function returns a CUresult. */
export const FUNCTIONS = {
  cuDriverGetVersion: ["out int"],
  cuInit: ["unsigned"],
  cuGetErrorString: ["int", "out text"],
  cuDeviceGetCount: ["out int"],
  cuDeviceGet: ["out int", "int"],
  cuDeviceGetName: ["buffer", "int", "int"],
  cuDeviceGetPCIBusId: ["buffer", "int", "int"],
  cuDeviceGetAttribute: ["out int", "int", "int"],
  cuDeviceTotalMem_v2: ["out size", "int"],
  cuCtxCreate_v2: ["out pointer", "unsigned", "int"],
  cuCtxSetCurrent: ["pointer"],
  cuCtxDestroy_v2: ["pointer"],
  cuMemGetInfo_v2: ["out size", "out size"],
  cuMemAlloc_v2: ["out address", "size"],
  cuMemFree_v2: ["address"],
  cuMemHostAlloc: ["out pointer", "size", "unsigned"],
  cuMemHostGetDevicePointer_v2: ["out address", "pointer", "unsigned"],
  cuMemFreeHost: ["pointer"],
  cuMemsetD8Async: ["address", "byte", "size", "pointer"],
  cuMemcpyHtoDAsync_v2: ["address", "pointer", "size", "pointer"],
  cuModuleLoadData: ["out pointer", "buffer"],
  cuModuleGetFunction: ["out pointer", "pointer", "text"],
  cuModuleGetGlobal_v2: ["out address", "out size", "pointer", "text"],
  cuLaunchKernel: ["pointer", ...LAUNCH_SIZES, "pointer", "pointer", "pointer"],
  cuStreamCreate: ["out pointer", "unsigned"],
  cuStreamQuery: ["pointer"],
  cuStreamSynchronize: ["pointer"],
  cuStreamWaitEvent: ["pointer", "pointer", "unsigned"],
  cuStreamBeginCapture_v2: ["pointer", "int"],
  cuStreamEndCapture: ["pointer", "out pointer"],
  cuEventCreate: ["out pointer", "unsigned"],
  cuEventRecord: ["pointer", "pointer"],
  cuEventSynchronize: ["pointer"],
  cuGraphInstantiateWithFlags: ["out pointer", "pointer", "address"],
  cuGraphLaunch: ["pointer", "pointer"],
  cuGraphDestroy: ["pointer"],
  cuGraphExecDestroy: ["pointer"],
} as const satisfies Record<string, readonly Kind[]>;

export const CONSTANTS = {
  CUDA_SUCCESS: 0,
  CUDA_ERROR_NO_DEVICE: 100,
  CUDA_ERROR_NOT_READY: 600,
  CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: 16,
  CU_DEVICE_ATTRIBUTE_INTEGRATED: 18,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: 75,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: 76,
  CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS: 88,
  CU_CTX_SCHED_AUTO: 0,
  CU_MEMHOSTALLOC_DEVICEMAP: 2,
  CU_STREAM_NON_BLOCKING: 1,
  CU_STREAM_CAPTURE_MODE_THREAD_LOCAL: 1,
  CU_EVENT_DISABLE_TIMING: 2,
} as const;

export type FunctionName = keyof typeof FUNCTIONS;
/** An array takes an output. */
export type Argument = number | string | Uint8Array | number[] | string[];

export interface Driver {
  /** Returns the status. */
  attempt(name: FunctionName, ...args: Argument[]): number;
  /** What a function's status means. */
  explain(name: FunctionName, status: number): string;
  /** The host's memory at an address. It must not be touched once that memory is freed. */
  view(pointer: number, bytes: number): ArrayBuffer;
}

const LIBRARIES: Partial<Record<NodeJS.Platform, string>> = { linux: "libcuda.so.1", win32: "nvcuda.dll" };

export async function loadDriver(): Promise<Driver> {
  const file = LIBRARIES[process.platform];
  if (!file) throw new NoCards("NVIDIA has drivers only for Linux and Windows.");
  const { default: koffi } = await import("koffi").catch((): never => {
    throw new NoCards("the optional package koffi is not installed. Install it with `npm install koffi`.");
  });
  let library: ReturnType<typeof koffi.load>;
  try {
    library = koffi.load(file);
  } catch {
    throw new NoCards(`there is no NVIDIA driver (${file} cannot be loaded).`);
  }
  // Each is bound when first called, so that a driver which lacks some can still tell its version.
  const bound: Partial<Record<FunctionName, (...args: Argument[]) => number>> = {};
  function attempt(name: FunctionName, ...args: Argument[]): number {
    bound[name] ??= library.func(`int ${name}(${FUNCTIONS[name].map((kind: Kind): string => KOFFI_TYPES[kind])})`);
    return bound[name](...args);
  }
  return {
    attempt,
    explain(name: FunctionName, status: number): string {
      const text = [""];
      attempt("cuGetErrorString", status, text);
      return `${name} failed with error ${status}${text[0] ? ` (${text[0]})` : ""}`;
    },
    view: (pointer: number, bytes: number): ArrayBuffer => koffi.view(BigInt(pointer), bytes),
  };
}
