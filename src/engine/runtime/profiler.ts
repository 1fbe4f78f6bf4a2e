import type { Kernels } from "../../backends/kernels.js";
import type { Demand } from "../../policy/residency.js";
import type { ExpertBank } from "../../store/experts/bank.js";
import type { ExpertStream, WeightStore } from "../../store/store.js";
import { PHASES, type Profile } from "./types.js";

type Phase = keyof Profile;

const PHASE_OF_KERNEL: Partial<Record<keyof Kernels, Phase>> = {
  rotate: "attention",
  storeKeys: "attention",
  selectKeys: "attention",
  attend: "attention",
  convolve: "recurrence",
  decay: "recurrence",
  deltaRule: "recurrence",
  sumRows: "experts",
};

/** Splits time by phase. It wraps the kernels and the store, so a pass that is not profiled pays nothing. */
export class Profiler {
  readonly times = Object.fromEntries(PHASES.map((phase: Phase) => [phase, 0])) as Profile;
  /** Whose products the kernels are running. */
  private section: Phase = "trunk";

  time<T>(phase: Phase, work: () => T): T {
    const began = performance.now();
    const result = work();
    this.times[phase] += performance.now() - began;
    return result;
  }

  watchKernels(kernels: Kernels): Kernels {
    const entries = Object.entries(kernels).map(([name, kernel]: [string, (...args: unknown[]) => unknown]) => [
      name,
      (...args: unknown[]): unknown =>
        this.time(PHASE_OF_KERNEL[name as keyof Kernels] ?? this.section, () => kernel(...args)),
    ]);
    return Object.fromEntries(entries);
  }

  watchStore(store: WeightStore): WeightStore {
    return {
      holdsAll: store.holdsAll?.bind(store),
      readRows: store.readRows.bind(store),
      fetchExperts: (bank: ExpertBank, demand: Demand): ExpertStream => {
        const stream = store.fetchExperts(bank, demand);
        return {
          onCards: stream.onCards,
          next: async (kernels: Kernels) => {
            this.section = "experts";
            const batch = await stream.next(kernels);
            if (batch.length === 0) this.section = "trunk";
            return batch;
          },
        };
      },
    };
  }

  /** What no kernel, wait or sampler took was JavaScript's, calls of a card's driver included. */
  finish(totalMs: number, diskMs: number, gpuMs: number): Profile {
    const times = { ...this.times, disk: diskMs, gpu: gpuMs };
    return {
      ...times,
      javascript: totalMs - PHASES.reduce((sum: number, phase: Phase): number => sum + times[phase], 0),
    };
  }
}
