import { callKernel, type KernelCall, type KernelName, type PassKernels } from "./kernels.js";

/** What a profile divides the kernels' time into. */
export const KERNEL_PHASES = ["trunk", "experts", "attention", "recurrence"] as const;

const PHASE_OF_KERNEL: Partial<Record<KernelName, (typeof KERNEL_PHASES)[number]>> = {
  route: "experts",
  findExperts: "experts",
  experts: "experts",
  sumRows: "experts",
  rotate: "attention",
  storeKeys: "attention",
  selectKeys: "attention",
  poolKeys: "attention",
  attend: "attention",
  attendPooled: "attention",
  convolve: "recurrence",
  decay: "recurrence",
  deltaRule: "recurrence",
};

/** An index into `KERNEL_PHASES`. */
export const phaseOf = (kernel: KernelName): number => KERNEL_PHASES.indexOf(PHASE_OF_KERNEL[kernel] ?? "trunk");

/** A program returns to its caller at least this often, so that a pass can be cancelled. */
export const TIME_SLICE_MS = 50;

export interface ProgramStop {
  /** The first call that has not run, or the one that missed. */
  readonly next: number;
  readonly missed: boolean;
}

/** A list of kernel calls that can be run again and again. */
export interface Program {
  /**
   * Runs the calls from `first` up to `end`, or until one misses or the time slice is over. The milliseconds of each
   * are added to its phase in `phaseMs`.
   */
  run(first: number, end: number, phaseMs?: Float64Array): ProgramStop;
}

/** A program that makes its calls one by one from JavaScript. */
export function eagerProgram(kernels: PassKernels, calls: readonly KernelCall[]): Program {
  return {
    run(first: number, end: number, phaseMs?: Float64Array): ProgramStop {
      const startMs = performance.now();
      let next = first;
      for (let nowMs = startMs; next < end && nowMs - startMs < TIME_SLICE_MS; next++) {
        const beforeMs = nowMs;
        const missed = callKernel(kernels, calls[next]) === false;
        nowMs = performance.now();
        if (phaseMs) phaseMs[phaseOf(calls[next].kernel)] += nowMs - beforeMs;
        if (missed) return { next, missed };
      }
      return { next, missed: false };
    },
  };
}
