import { formatBytes, TierwiseError } from "../../errors.js";
import type { Backend, FileReader } from "../backend.js";
import type { Kernels } from "../kernels.js";
import type { Allocation, Span } from "../memory.js";
import { type Addon, Call, type InstructionSet, REGION_SPACING } from "./addon.js";
import { NativeFileReader } from "./files.js";
import { nativeKernels } from "./kernels.js";

export const MAX_THREADS = 256;

/** One instruction set's kernels on a pool of threads. */
export class NativeBackend implements Backend {
  readonly name: string;
  readonly kernels: Kernels;
  private readonly call: Call;
  private readonly processor: number;

  constructor(
    private readonly addon: Addon,
    set: InstructionSet,
    threads: number,
    fastThreads: number,
  ) {
    const index = addon.instruction_sets(0).findIndex(({ name }: InstructionSet): boolean => name === set.name);
    this.name = set.name;
    this.call = new Call(addon);
    this.processor = this.call.with(index).number(threads).number(fastThreads).run(addon.start_processor);
    this.kernels = nativeKernels(addon, set, this.processor);
  }

  allocate(bytes: number, sparse = false): Allocation {
    const { addon, call } = this;
    const handle = call.with(bytes).number(Number(!sparse)).run(addon.allocate);
    if (handle === 0) {
      throw new TierwiseError(
        `The system refused ${formatBytes(bytes)} of memory. Close other programs or lower --ram.`,
      );
    }
    return {
      base: handle * REGION_SPACING,
      buffer: (): ArrayBuffer => call.with(handle).run(addon.view),
      free: (): void => call.with(handle).run(addon.release),
    };
  }

  openReader(): FileReader {
    return new NativeFileReader(this.addon);
  }

  /** Reads memory on all threads, to measure its speed. */
  scan(span: Span, bytes: number): void {
    this.call.with(this.processor).number(bytes).span(span).run(this.addon.scan);
  }

  close(): void {
    this.call.with(this.processor).run(this.addon.stop_processor);
  }
}
