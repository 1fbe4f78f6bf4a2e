import type { Kernels } from "../../backends/kernels.js";
import type { ExpertCache } from "./cache.js";

export interface FetchLimits {
  /** How many of a layer's misses may have slots at once. */
  readonly window: number;
  waitForDisk(): Promise<void> | void;
  /** Called whenever every miss has been issued, with what is left of the window, so the disk can be given other work. */
  allIssued(room: number): void;
  /** Called once, when the last read has ended, before the last batch is packed. */
  allArrived(): void;
}

/** Brings the experts that one layer needs into RAM, a batch at a time. The first batch is those that were ready. */
export class ExpertFetch {
  /** Ids that are packed, and stay in RAM until the next batch is asked for. */
  batch: number[] = [];
  /** How many had no slot when the fetch began. */
  readonly misses: number;
  /** Ids that have a slot and are not yet packed, and ids that wait for a slot. */
  private arriving: number[] = [];
  private readonly absent: number[] = [];

  constructor(
    private readonly cache: ExpertCache,
    ids: readonly number[],
    private readonly limits: FetchLimits,
  ) {
    // The hits are held before any read is issued, or a miss could evict one.
    for (const id of ids) {
      if (!cache.has(id)) this.absent.push(id);
      else if (cache.hold(id)) (cache.isPacked(id) ? this.batch : this.arriving).push(id);
    }
    this.misses = this.absent.length;
  }

  get isComplete(): boolean {
    return this.arriving.length + this.absent.length === 0;
  }

  holds(id: number): boolean {
    return this.arriving.includes(id);
  }

  /** Starts as many reads as there are slots for. */
  issue(): void {
    const { arriving, absent, limits } = this;
    while (arriving.length < limits.window && absent.length > 0 && this.cache.hold(absent[0])) {
      arriving.push(absent.shift() as number);
    }
    if (absent.length === 0) limits.allIssued(limits.window - arriving.length);
  }

  /** Lets go of the batch, and waits for the next. That is empty once every expert has been in one. */
  async next(kernels: Kernels): Promise<void> {
    const { cache } = this;
    for (const id of this.batch.splice(0)) cache.release(id);
    while (!this.isComplete) {
      cache.poll();
      this.issue();
      const reading: number[] = [];
      for (const id of this.arriving) (cache.isReading(id) ? reading : this.batch).push(id);
      this.arriving = reading;
      if (this.isComplete) this.limits.allArrived();
      if (this.batch.length > 0) break;
      await this.limits.waitForDisk();
    }
    if (this.absent.length === 0) this.issue();
    for (const id of this.batch) cache.pack(id, kernels);
  }

  /** Lets go of one of the batch before the others. */
  release(id: number): void {
    this.batch = this.batch.filter((other: number): boolean => other !== id);
    this.cache.release(id);
  }

  /** Lets go of everything. */
  close(): void {
    for (const id of this.batch.splice(0)) this.cache.release(id);
    for (const id of this.arriving.splice(0)) this.cache.release(id);
  }
}
