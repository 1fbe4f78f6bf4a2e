import { formatBytes, TierwiseError } from "../../errors.js";
import type { Backend, FileReader } from "../backend.js";
import type { KernelCall, Kernels } from "../kernels.js";
import type { Allocation, Span } from "../memory.js";
import type { Program } from "../program.js";
import { eagerProgram } from "../program.js";
import type { ScreenKernels } from "../screen.js";
import { type Addon, type InstructionSet, REGION_SPACING } from "./addon.js";
import { Call } from "./call.js";
import { NativeFileReader } from "./files.js";
import { sendGrids } from "./grids.js";
import { Jobs } from "./jobs.js";
import { nativeKernels } from "./kernels.js";
import { NativeProgram } from "./program.js";
import { screenKernels } from "./screen.js";

export const MAX_THREADS = 256;

/** One instruction set's kernels on a pool of threads. */
export class NativeBackend implements Backend {
  readonly name: string;
  readonly kernels: Kernels;
  readonly screening: ScreenKernels;
  private readonly call: Call;
  private readonly processor: number;
  private readonly jobs: Jobs;

  constructor(
    private readonly addon: Addon,
    private readonly set: InstructionSet,
    threads: number,
    fastThreads: number,
  ) {
    const index = addon.instruction_sets(0).findIndex(({ name }: InstructionSet): boolean => name === set.name);
    this.name = set.name;
    this.call = new Call(addon, set.encodings);
    this.processor = this.call.with(index).count(threads).count(fastThreads).run(addon.start_processor);
    this.jobs = new Jobs(addon, set);
    this.kernels = nativeKernels(addon, this.call, this.jobs, this.processor);
    this.screening = screenKernels(addon, this.call, this.processor);
    sendGrids(addon, this.call, this.processor);
  }

  compile(calls: readonly KernelCall[]): Program {
    const { addon, call, processor, set, jobs } = this;
    return calls.every((each: KernelCall): boolean => jobs.indexOf(each) >= 0)
      ? new NativeProgram(addon, call, processor, set.encodings, jobs, calls)
      : eagerProgram(this.kernels, calls);
  }

  allocate(bytes: number, sparse = false): Allocation {
    const { addon, call } = this;
    const handle = call.with(bytes).count(Number(!sparse)).run(addon.allocate);
    if (handle === 0) {
      throw new TierwiseError(
        `The system refused ${formatBytes(bytes)} of memory. Close other programs or lower --ram.`,
      );
    }
    return {
      base: handle * REGION_SPACING,
      buffer: (): ArrayBuffer => call.with(handle).run(addon.view),
      discard: (): void => call.with(handle).run(addon.discard),
      free: (): void => call.with(handle).run(addon.release),
    };
  }

  openReader(): FileReader {
    return new NativeFileReader(this.addon);
  }

  /** Reads memory on all threads, to measure its speed. */
  scan(span: Span, bytes: number): void {
    this.call.with(this.processor).count(bytes).span(span).run(this.addon.scan);
  }

  close(): void {
    this.call.with(this.processor).run(this.addon.stop_processor);
  }
}
