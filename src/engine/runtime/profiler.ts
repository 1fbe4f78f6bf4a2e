import type { Kernels } from "../../backends/kernels.js";
import { sum } from "../../numbers.js";
import { PHASES, type Profile } from "./types.js";

/** Splits time by phase. A pass that is not profiled pays nothing for it. */
export class Profiler {
  /** Programs add the time of their calls here, by `KERNEL_PHASES`. */
  readonly phaseMs = new Float64Array(PHASES.length);
  /** For what JavaScript calls between a program's steps, all of which packs or computes experts. */
  readonly kernels: Kernels;

  constructor(kernels: Kernels) {
    const entries = Object.entries(kernels).map(([name, kernel]: [string, (...args: unknown[]) => unknown]) => [
      name,
      (...args: unknown[]): unknown => this.time("experts", () => kernel(...args)),
    ]);
    this.kernels = Object.fromEntries(entries);
  }

  readonly time = <T>(phase: keyof Profile, work: () => T): T => {
    const began = performance.now();
    const result = work();
    this.phaseMs[PHASES.indexOf(phase)] += performance.now() - began;
    return result;
  };

  /** What no kernel, wait or sampler took was JavaScript's, calls of a card's driver included. */
  finish(totalMs: number, diskMs: number, gpuMs: number): Profile {
    const times = Object.fromEntries(PHASES.map((phase, i: number) => [phase, this.phaseMs[i]])) as Profile;
    return { ...times, disk: diskMs, gpu: gpuMs, javascript: totalMs - sum(this.phaseMs) - diskMs - gpuMs };
  }
}
