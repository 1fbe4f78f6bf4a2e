import type { Backend } from "../../backends/backend.js";
import type { Kernels } from "../../backends/kernels.js";
import type { Tensor } from "../../backends/tensor.js";
import type { Heat } from "../../policy/heat.js";
import type { CachePlan } from "../../policy/plan.js";
import type { Demand } from "../../policy/residency.js";
import type { Disk } from "../disk.js";
import type { ExpertStream, ReadyExpert, WeightStore } from "../store.js";
import { type Table, TableReader } from "../tables.js";
import { type ExpertBank, expertStoredBytes } from "./bank.js";
import { type CachedExpert, ExpertCache } from "./cache.js";
import { CacheStream } from "./stream.js";

/** When a layer needs this share of its experts, the next one's are read without waiting for its router. */
const READ_AHEAD_SHARE = 0.7;
/** A prompt's reads take at most this share of the cache at a time, which spares the hot set. */
const WINDOW_SHARE = 1 / 8;
const BACKGROUND_READS = 8;
const WARMING_PAUSE_MS = 2;

export interface ExpertCounts {
  /** Uses that needed no read, those on a card included. */
  expertHits: number;
  vramHits: number;
  expertMisses: number;
  expertBytes: number;
  waitingMs: number;
}

export const noExpertCounts = (): ExpertCounts => ({
  expertHits: 0,
  vramHits: 0,
  expertMisses: 0,
  expertBytes: 0,
  waitingMs: 0,
});

/** Experts on disk and in RAM, and the heat that decides which are where. */
export class Tiers implements WeightStore {
  readonly tables = new TableReader();
  private readonly cache: ExpertCache;
  private stream?: CacheStream;
  /** Held for the next layer, which has not yet asked for them. */
  private ahead: CachedExpert[] = [];
  private warming?: NodeJS.Timeout;
  private inPass = false;

  constructor(
    private readonly banks: readonly ExpertBank[],
    private readonly plan: CachePlan,
    private readonly backend: Backend,
    private readonly disk: Disk,
    private readonly heat: Heat,
    readonly counts: ExpertCounts = noExpertCounts(),
    private readonly isOnCard: (id: number) => boolean = (): boolean => false,
  ) {
    this.cache = new ExpertCache(banks, plan.pools, plan.keeps, backend, disk, heat, isOnCard);
  }

  /** The stream leaves out the experts that are on a card. */
  fetchExperts(bank: ExpertBank, demand: Demand): ExpertStream {
    const { rows, tokens } = demand;
    const first = bank.index * bank.experts;
    for (const expert of demand.experts) this.heat.use(first + expert, rows[expert], tokens);
    const experts = demand.experts.filter((expert: number): boolean => !this.isOnCard(first + expert));
    const window = Math.max(
      this.plan.transitSlots,
      Math.min(bank.experts, Math.floor(this.cache.capacity(bank) * WINDOW_SHARE)),
    );
    const next = demand.experts.length >= bank.experts * READ_AHEAD_SHARE ? this.banks[bank.index + 1] : undefined;
    const stream: CacheStream = new CacheStream(
      this.cache,
      bank,
      { experts, rows, tokens },
      {
        window,
        waitForDisk: (): Promise<void> => this.waitForDisk(),
        allIssued: (): void => next && this.readAhead(next, window - stream.arriving),
      },
    );
    let misses = stream.misses;
    for (const entry of this.ahead.splice(0)) {
      if (stream.holds(entry)) misses++;
      else this.cache.release(entry);
    }
    this.counts.expertHits += demand.experts.length - misses;
    this.counts.vramHits += demand.experts.length - experts.length;
    this.counts.expertMisses += misses;
    this.counts.expertBytes += demand.experts.length * expertStoredBytes(bank);
    this.stream = stream;
    stream.issue();
    return stream;
  }

  readRows(table: Table, rows: ArrayLike<number>, out: Tensor, kernels: Pick<Kernels, "write">): Promise<void> {
    return this.tables.readRows(table, rows, out, kernels);
  }

  has(bank: ExpertBank, expert: number): boolean {
    return this.cache.has(bank, expert);
  }

  beginPass(): void {
    this.inPass = true;
  }

  /** Must follow every pass, a failed one too. */
  endPass(tokens: number): void {
    this.stream?.close();
    for (const entry of this.ahead.splice(0)) this.cache.release(entry);
    this.heat.advance(tokens);
    this.inPass = false;
  }

  /** Ends the reads that an unfinished pass left behind, so that their errors cannot fail a later one. */
  async settle(): Promise<void> {
    while (this.disk.busy) await this.disk.wait();
    this.cache.poll();
  }

  /** Reads every expert that no card has. The cache must have room for all. */
  async loadAll(onLoaded: (bytes: number) => void): Promise<void> {
    for (const bank of this.banks) {
      const all = Array.from({ length: bank.experts }, (_: unknown, expert: number): number => expert);
      await this.readEach(
        bank,
        all.filter((expert) => !this.isOnCard(bank.index * bank.experts + expert)),
        onLoaded,
      );
    }
  }

  /** Reads these experts now, and lends each to `use`. */
  async readEach(
    bank: ExpertBank,
    experts: readonly number[],
    onLoaded: (bytes: number) => void,
    use?: (inRam: ReadyExpert) => Promise<void>,
  ): Promise<void> {
    const entries: CachedExpert[] = [];
    for (const [index, expert] of experts.entries()) {
      while (entries.length < Math.min(index + BACKGROUND_READS, experts.length)) {
        entries.push(this.cache.hold(bank, experts[entries.length]) as CachedExpert);
      }
      while (entries[index].reading) await this.disk.wait();
      const matrices = this.cache.open(entries[index], this.backend.kernels);
      await use?.({ expert, matrices });
      this.cache.release(entries[index]);
      onLoaded(expertStoredBytes(bank));
    }
  }

  /** Fills empty slots with the hottest experts, in the pauses between passes. */
  warm(): void {
    const ids = this.plan.keeps ? this.heat.hottestFirst() : [];
    let next = 0;
    this.warming = setInterval((): void => {
      if (this.inPass) return;
      this.cache.poll();
      if (this.disk.busy) return;
      for (let started = 0; started < BACKGROUND_READS && next < ids.length; next++) {
        if (this.prefetch(ids[next])) started++;
      }
      if (!this.disk.busy) this.stopWarming();
    }, WARMING_PAUSE_MS).unref();
  }

  /** Reads an expert in the background if a slot is empty and no card has it. Returns whether a read began. */
  prefetch(id: number): boolean {
    if (!this.plan.keeps || this.isOnCard(id)) return false;
    const bank = this.banks[Math.floor(id / this.banks[0].experts)];
    const entry = this.cache.hold(bank, id % bank.experts, false);
    if (entry) this.cache.release(entry);
    return entry?.reading ?? false;
  }

  stopWarming(): void {
    clearInterval(this.warming);
  }

  /** Gives memory back to the system for good, between passes. Returns how much. */
  async shrink(bytes: number): Promise<number> {
    this.stopWarming();
    await this.settle();
    return this.cache.shrink(bytes, this.plan.transitSlots);
  }

  free(): void {
    this.tables.close();
    this.cache.free();
  }

  private async waitForDisk(): Promise<void> {
    if (!this.disk.busy) throw new Error("The expert cache has no slot left and no read to wait for.");
    const began = performance.now();
    await this.disk.wait();
    this.counts.waitingMs += performance.now() - began;
  }

  private readAhead(bank: ExpertBank, limit: number): void {
    for (let expert = 0; expert < bank.experts && this.ahead.length < limit; expert++) {
      if (this.cache.has(bank, expert) || this.isOnCard(bank.index * bank.experts + expert)) continue;
      const entry = this.cache.hold(bank, expert);
      if (!entry) return;
      this.ahead.push(entry);
    }
  }
}
