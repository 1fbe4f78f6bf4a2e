import type { Kernels } from "../../backends/kernels.js";
import type { Demand } from "../../policy/residency.js";
import type { ExpertStream, ReadyExpert } from "../store.js";
import type { ExpertBank } from "./bank.js";
import type { CachedExpert, ExpertCache } from "./cache.js";

/** A batch ends at this many tokens, so that its activations stay in cache and new reads are issued often. */
const BATCH_ROWS = 512;

export interface StreamHost {
  /** How many of a layer's misses may have slots at once. */
  readonly window: number;
  waitForDisk(): Promise<void>;
  /** Called whenever every miss has been issued, so that the disk can be given other work. */
  allIssued(): void;
}

/** Hands out one layer's experts: those in RAM at once, and the others as their reads end. */
export class CacheStream implements ExpertStream {
  readonly misses: number;
  private held: CachedExpert[] = [];
  private batch: CachedExpert[] = [];
  private readonly absent: number[] = [];

  constructor(
    private readonly cache: ExpertCache,
    private readonly bank: ExpertBank,
    private readonly demand: Demand,
    private readonly host: StreamHost,
  ) {
    // The hits are held first, or a miss could evict one.
    for (const expert of demand.experts) {
      if (cache.has(bank, expert)) this.held.push(cache.hold(bank, expert) as CachedExpert);
      else this.absent.push(expert);
    }
    this.misses = this.absent.length;
  }

  /** The misses that have a slot and are not yet computed. */
  get arriving(): number {
    return this.held.reduce((count: number, entry: CachedExpert): number => count + Number(!entry.matrices), 0);
  }

  holds(entry: CachedExpert): boolean {
    return this.held.includes(entry);
  }

  issue(): void {
    for (let room = this.host.window - this.arriving; room > 0 && this.absent.length > 0; room--) {
      const entry = this.cache.hold(this.bank, this.absent[0]);
      if (!entry) break;
      this.held.push(entry);
      this.absent.shift();
    }
    if (this.absent.length === 0) this.host.allIssued();
  }

  async next(kernels: Kernels): Promise<readonly ReadyExpert[]> {
    for (const entry of this.batch.splice(0)) this.cache.release(entry);
    for (;;) {
      this.cache.poll();
      this.issue();
      this.takeBatch();
      if (this.batch.length > 0 || this.held.length + this.absent.length === 0) break;
      await this.host.waitForDisk();
    }
    return this.batch.map((entry) => ({ expert: entry.expert, matrices: this.cache.open(entry, kernels) }));
  }

  /** Lets go of everything, as after a failed pass. */
  close(): void {
    for (const entry of [...this.batch.splice(0), ...this.held.splice(0)]) this.cache.release(entry);
  }

  private takeBatch(): void {
    let rows = 0;
    this.held = this.held.filter((entry: CachedExpert): boolean => {
      if (entry.reading || rows >= BATCH_ROWS) return true;
      rows += this.demand.rows[entry.expert];
      this.batch.push(entry);
      return false;
    });
  }
}
