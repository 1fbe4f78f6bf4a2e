import type { Backend } from "../../backends/backend.js";
import type { Span } from "../../backends/memory.js";
import type { Demand, Heat, PassRows } from "../../policy/heat.js";
import type { CachePlan } from "../../policy/plan.js";
import type { Disk } from "../disk.js";
import { type ExpertBank, expertStoredBytes } from "./bank.js";
import { ExpertCache } from "./cache.js";
import type { ExpertDirectory } from "./directory.js";
import { ExpertFetch } from "./fetch.js";
import { type GuessCounts, GuessedReads } from "./guesses.js";

/** When a layer needs this share of its experts, the next one's are read without waiting for its router. */
const READ_AHEAD_SHARE = 0.7;
/** A prompt's reads take at most this share of the cache at a time, which spares the hot set. */
const WINDOW_SHARE = 1 / 8;
const BACKGROUND_READS = 8;
const WARMING_PAUSE_MS = 2;

export interface ExpertCounts extends GuessCounts {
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
  usefulGuessBytes: 0,
  wastedGuessBytes: 0,
});

/** A bank that a pass runs, and how many of its rows reach that bank. */
export interface BankUse {
  readonly bank: ExpertBank;
  readonly tokens: number;
}

/** Moves experts from disk to RAM, and keeps the hot ones there. */
export class RamTier {
  private readonly cache: ExpertCache;
  private readonly guessed: GuessedReads;
  /** The banks of the pass under way, in order, and how many of them the heat has seen. */
  private uses?: readonly BankUse[];
  private observed = 0;
  private fetch?: ExpertFetch;
  /** Ids that are held for the next layer, which has not yet asked for them. */
  private readonly ahead: number[] = [];
  private warming?: NodeJS.Timeout;
  private readonly storedBytes: readonly number[];

  constructor(
    banks: readonly ExpertBank[],
    private readonly plan: CachePlan,
    private readonly directory: ExpertDirectory,
    private readonly backend: Backend,
    private readonly disk: Disk,
    private readonly heat: Heat,
    readonly counts: ExpertCounts = noExpertCounts(),
  ) {
    this.cache = new ExpertCache(banks, plan, directory, backend, disk, heat);
    this.guessed = new GuessedReads(this.cache, directory, counts);
    this.storedBytes = banks.map(expertStoredBytes);
  }

  beginPass(uses: readonly BankUse[], rows: PassRows): void {
    this.uses = uses;
    this.observed = 0;
    this.heat.beginPass(rows);
    this.guessed.beginPass();
  }

  /**
   * Starts the reads that the pass's `index`th bank needs, once its router has run, and returns at once. It leaves out
   * the experts that are on a card. A pass need not call it for a bank whose experts were all ready.
   */
  fetchExperts(index: number): ExpertFetch {
    const { cache, counts, plan } = this;
    const uses = this.uses as readonly BankUse[];
    const { bank, tokens } = uses[index];
    this.fetch?.close();
    const { experts } = this.observeThrough(index) as Demand;
    const ids: number[] = [];
    for (const expert of experts)
      if (this.directory.cardSlots[bank.firstId + expert] < 0) ids.push(bank.firstId + expert);
    // The last layer sees only the rows whose logits are wanted, which need few of its experts.
    const readsAhead = experts.length >= bank.experts * READ_AHEAD_SHARE && uses[index + 1]?.tokens === tokens;
    const startMs = performance.now();
    const guessed = this.guessed.settle(ids);
    // A guess that is still being read counts as half a read.
    const underWay = guessed.filter((id: number): boolean => cache.isReading(id)).length / 2;
    const fetch: ExpertFetch = new ExpertFetch(cache, ids, {
      window: Math.max(plan.transitSlots, Math.min(bank.experts, Math.floor(cache.capacity(bank) * WINDOW_SHARE))),
      waitForDisk: this.waitForDisk,
      allIssued: (room: number): void => void (readsAhead && this.readAhead(uses[index + 1].bank, room)),
      allArrived: (): void => {
        if (fetch.misses > 0) this.guessed.timeReads(fetch.misses + underWay, performance.now() - startMs);
        this.guessed.issue();
      },
    });
    let misses = fetch.misses + guessed.length;
    for (const id of this.ahead.splice(0)) {
      if (fetch.holds(id)) misses++;
      else cache.release(id);
    }
    counts.expertHits -= misses;
    counts.expertMisses += misses;
    counts.vramHits += experts.length - ids.length;
    this.fetch = fetch;
    fetch.issue();
    return fetch;
  }

  /** Follows the routing of the pass's `index`th bank. `ask` may be called, to run the next bank's router early. */
  guessNext(index: number, ask: () => Int32Array[]): void {
    if (!this.guessed.isActive) return;
    // A layer without a miss has not held its experts, and a guess could evict one.
    if (this.observed <= index) this.fetchExperts(index);
    this.guessed.guess((this.uses as readonly BankUse[])[index + 1].bank, ask);
    this.cache.poll();
    if (this.fetch?.isComplete || !this.disk.busy) this.guessed.issue();
  }

  /** Must follow every pass, one that did not finish too. */
  endPass(finished: boolean): void {
    if (finished && this.uses) this.observeThrough(this.uses.length - 1);
    this.fetch?.close();
    this.guessed.settle();
    for (const id of this.ahead.splice(0)) this.cache.release(id);
    this.fetch = this.uses = undefined;
  }

  /** Ends the reads that an unfinished pass left behind, so that their errors cannot fail a later one. */
  async settle(): Promise<void> {
    while (this.disk.busy) await this.disk.wait();
    this.cache.poll();
  }

  /** Reads every expert that no card has. The cache must have room for all. */
  async loadAll(onLoaded: (bytes: number) => void): Promise<void> {
    const ids = [...this.directory.cardSlots.keys()].filter((id: number) => this.directory.cardSlots[id] < 0);
    await this.readEach(ids, onLoaded);
  }

  /** Reads these experts now. Each is in RAM while `use` has it. */
  async readEach(
    ids: readonly number[],
    onLoaded: (bytes: number) => void,
    use?: (id: number) => Promise<void>,
  ): Promise<void> {
    const { cache } = this;
    let held = 0;
    for (const [index, id] of ids.entries()) {
      while (held < Math.min(index + BACKGROUND_READS, ids.length) && cache.hold(ids[held])) held++;
      while (cache.isReading(id)) await this.disk.wait();
      cache.pack(id, this.backend.kernels);
      await use?.(id);
      cache.release(id);
      onLoaded(this.storedBytes[this.heat.bankOf[id]]);
    }
  }

  /** Fills empty slots with the hottest experts, in the pauses between passes. */
  warm(): void {
    const ids = this.plan.keeps ? this.heat.hottestFirst() : [];
    let next = 0;
    this.warming = setInterval((): void => {
      if (this.uses) return;
      this.cache.poll();
      if (this.disk.busy) return;
      for (let started = 0; started < BACKGROUND_READS && next < ids.length; next++) {
        if (this.prefetch(ids[next])) started++;
      }
      if (!this.disk.busy) this.stopWarming();
    }, WARMING_PAUSE_MS).unref();
  }

  /** Reads an expert in the background if a slot is empty and no tier has it. Returns whether a read began. */
  private prefetch(id: number): boolean {
    if (!this.plan.keeps || this.directory.tierOf(id) !== "disk" || !this.cache.hold(id, false)) return false;
    this.cache.release(id);
    return true;
  }

  /** As in `ExpertCache`. */
  expect(id: number): Span | undefined {
    return this.cache.expect(id);
  }

  receive(id: number): void {
    this.cache.receive(id);
  }

  stopWarming(): void {
    clearInterval(this.warming);
  }

  get borrowedBytes(): number {
    return this.cache.borrowedBytes;
  }

  /** Lets the cache use up to this much memory beyond its plan. It must be called between passes. */
  borrow(bytes: number): void {
    if (this.uses) throw new Error("The expert cache cannot change its size during a pass.");
    this.cache.borrow(bytes);
  }

  /** Gives memory back to the system for good, between passes. Returns how much. */
  async shrink(bytes: number): Promise<number> {
    this.stopWarming();
    await this.settle();
    return this.cache.shrink(bytes);
  }

  free(): void {
    this.cache.free();
  }

  /** Shows the heat what the routers have chosen, up to the pass's `last` bank, and gives that bank's demand. */
  private observeThrough(last: number): Demand | undefined {
    let demand: Demand | undefined;
    for (; this.observed <= last; this.observed++) {
      const { bank, tokens } = (this.uses as readonly BankUse[])[this.observed];
      demand = this.directory.demandOf(bank.index, tokens);
      this.heat.observe(bank.index, demand);
      this.counts.expertHits += demand.experts.length;
      this.counts.expertBytes += demand.experts.length * this.storedBytes[bank.index];
    }
    return demand;
  }

  private readonly waitForDisk = async (): Promise<void> => {
    if (!this.disk.busy) throw new Error("The expert cache has no slot left and no read to wait for.");
    const began = performance.now();
    await this.disk.wait();
    this.counts.waitingMs += performance.now() - began;
  };

  private readAhead({ firstId, experts }: ExpertBank, limit: number): void {
    for (let id = firstId; id < firstId + experts && this.ahead.length < limit; id++) {
      if (this.directory.tierOf(id) !== "disk") continue;
      if (!this.cache.hold(id)) return;
      this.ahead.push(id);
    }
  }
}
