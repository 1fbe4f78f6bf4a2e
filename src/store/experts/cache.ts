import { expertMatrices } from "../../backends/expert-operands.js";
import type { Kernels } from "../../backends/kernels.js";
import type { Allocator, Span } from "../../backends/memory.js";
import { sum } from "../../numbers.js";
import { Eviction } from "../../policy/eviction.js";
import type { Heat } from "../../policy/heat.js";
import type { CachePlan, PoolPlan } from "../../policy/plan.js";
import type { Disk, Transfer } from "../disk.js";
import type { MatrixSource } from "../sources/source.js";
import { type Envelope, type ExpertBank, extentsOf, slotBytes } from "./bank.js";
import type { ExpertDirectory } from "./directory.js";
import { SlotPool } from "./slot-pool.js";

/** Memory is borrowed, and so also taken back, in slabs of about this size, or smaller ones where there is little. */
const LOAN_SLAB_BYTES = 32 << 20;
const LEAST_LOAN_SLABS = 16;

/** An expert that has a slot, and is not yet packed. */
interface Arrival {
  readonly sources: readonly MatrixSource[];
  readonly envelope?: Envelope;
  /** Its addresses are those of the sources' extents, and then the envelope's. */
  readonly transfer: Transfer;
}

/** The experts in RAM, by id. One that is held cannot be evicted; a miss takes the slot of the coldest that is not. */
export class ExpertCache {
  private readonly pools: SlotPool[];
  private readonly poolOfBank: SlotPool[];
  private readonly banksOfPool: Map<SlotPool, number[]>;
  private readonly eviction: Eviction;
  private readonly arrivals = new Map<number, Arrival>();
  /** Released before their reads ended, so their slots are not yet free to take. */
  private readonly unsettled = new Set<number>();
  /** Those of them that leave the cache when their reads end. */
  private readonly unwanted = new Set<number>();
  /** Those that have a slot, which a card is still to fill. */
  private readonly expected = new Set<number>();
  /** The slabs of borrowed memory, from the oldest. */
  private readonly loans: { readonly pool: SlotPool; readonly bytes: number }[] = [];

  constructor(
    private readonly banks: readonly ExpertBank[],
    private readonly plan: CachePlan,
    private readonly directory: ExpertDirectory,
    allocator: Allocator,
    private readonly disk: Disk,
    private readonly heat: Heat,
  ) {
    this.pools = plan.pools.map(({ slotBytes, slots }: PoolPlan) => new SlotPool(allocator, slotBytes, slots));
    this.poolOfBank = banks.map((bank: ExpertBank): SlotPool => {
      const needed = slotBytes(bank);
      return this.pools[plan.pools.findIndex((pool: PoolPlan): boolean => pool.slotBytes >= needed)];
    });
    this.banksOfPool = new Map(
      this.pools.map((pool: SlotPool) => [pool, [...banks.keys()].filter((bank) => this.poolOfBank[bank] === pool)]),
    );
    this.eviction = new Eviction(heat);
  }

  capacity(bank: ExpertBank): number {
    return this.poolOfBank[bank.index].capacity;
  }

  has(id: number): boolean {
    return this.directory.ramSlots[id] >= 0;
  }

  isPacked(id: number): boolean {
    return this.directory.ramAddress(id) !== undefined;
  }

  isReading(id: number): boolean {
    return (this.arrivals.get(id)?.transfer.pending ?? 0) > 0;
  }

  /** Holds an expert, and starts to read it if it is absent. Returns false if no slot can be had. */
  hold(id: number, mayEvict = true): boolean {
    if (this.expected.has(id)) throw new Error("An expert was asked for on its way from a card.");
    if (this.has(id)) {
      this.eviction.setEvictable(id, false);
      this.unsettled.delete(id);
      this.unwanted.delete(id);
      return true;
    }
    const bank = this.banks[this.heat.bankOf[id]];
    const pool = this.poolOfBank[bank.index];
    const slot = this.takeSlot(pool, id, mayEvict);
    if (slot === undefined) return false;
    const sources = bank.sources(id - bank.firstId);
    const envelope = bank.envelope?.(id - bank.firstId);
    const extents = extentsOf(sources);
    if (envelope) extents.push(envelope.extent);
    this.directory.ramSlots[id] = slot;
    this.arrivals.set(id, { sources, envelope, transfer: this.disk.fetch(extents, pool.addressOf(slot)) });
    return true;
  }

  /** Gives the room for a packed expert that a card gives up, if the cache can keep it. `receive` must follow. */
  expect(id: number): Span | undefined {
    if (!this.plan.keeps || this.has(id)) return undefined;
    const pool = this.poolOfBank[this.heat.bankOf[id]];
    const slot = this.takeSlot(pool, id, true);
    if (slot === undefined) return undefined;
    this.directory.ramSlots[id] = slot;
    this.expected.add(id);
    return pool.addressOf(slot);
  }

  receive(id: number): void {
    this.expected.delete(id);
    this.directory.setRamAddress(id, this.poolOfBank[this.heat.bankOf[id]].addressOf(this.directory.ramSlots[id]));
    this.release(id);
  }

  /** Packs a held expert whose reads have ended, and gives it its address in the directory. */
  pack(id: number, kernels: Kernels): void {
    const arrival = this.arrivals.get(id);
    if (!arrival) return;
    const { sources, envelope, transfer } = arrival;
    if (transfer.error) throw transfer.error;
    const address = this.poolOfBank[this.heat.bankOf[id]].moveToSpare(this.directory.ramSlots[id]);
    const matrices = expertMatrices({ shapes: sources }, address);
    try {
      envelope?.check(transfer.addresses[transfer.addresses.length - 1], kernels);
      for (let i = 0, extent = 0; i < sources.length; extent += sources[i++].extents.length) {
        sources[i].pack(transfer.addresses.slice(extent, extent + sources[i].extents.length), matrices[i], kernels);
      }
    } catch (error) {
      transfer.error = error as Error;
      throw error;
    }
    this.arrivals.delete(id);
    this.directory.setRamAddress(id, address);
  }

  /** An expert that a card holds gives up its slot here at once. So does every expert if the plan keeps none. */
  release(id: number): void {
    const transfer = this.arrivals.get(id)?.transfer;
    if (transfer?.pending) this.unsettled.add(id);
    else if (!this.plan.keeps || transfer?.error || this.directory.cardSlots[id] >= 0 || this.unwanted.has(id))
      this.drop(id);
    else this.eviction.setEvictable(id, true);
  }

  /** Releases an expert that was read in vain, so that its slot is the next to be taken. */
  discard(id: number): void {
    this.unwanted.add(id);
    this.release(id);
  }

  /** Takes note of finished reads. */
  poll(): void {
    this.disk.poll();
    for (const id of this.unsettled) {
      if (this.isReading(id)) continue;
      this.unsettled.delete(id);
      this.release(id);
    }
  }

  get borrowedBytes(): number {
    return sum(this.loans.map(({ bytes }): number => bytes));
  }

  /** Grows or shrinks, so that it has at most this much beyond its plan. Nothing may be held. */
  borrow(bytes: number): void {
    let spareBytes = bytes - this.borrowedBytes;
    for (let loan = this.loans.at(-1); loan && spareBytes < 0; loan = this.loans.at(-1)) {
      loan.pool.shrink(0, (id: number): void => this.drop(id));
      spareBytes += loan.bytes;
      this.loans.pop();
    }
    const slabBytes = Math.min(LOAN_SLAB_BYTES, bytes / LEAST_LOAN_SLABS);
    for (let pool = this.neediestPool(); pool; pool = this.neediestPool()) {
      const slots = Math.min(Math.ceil(slabBytes / pool.slotBytes), this.expertsOf(pool) - pool.capacity);
      if (slots === 0 || slots * pool.slotBytes > spareBytes) return;
      pool.grow(slots);
      spareBytes -= slots * pool.slotBytes;
      this.loans.push({ pool, bytes: slots * pool.slotBytes });
    }
  }

  /** Gives at least `bytes` back to the system for good, or as much as can go. Nothing may be held or being read. */
  shrink(bytes: number): number {
    let freed = this.borrowedBytes;
    this.borrow(0);
    for (let before = -1; freed < bytes && freed > before; ) {
      before = freed;
      for (const pool of this.pools) freed += pool.shrink(this.plan.transitSlots, (id: number): void => this.drop(id));
    }
    return freed;
  }

  free(): void {
    for (const pool of this.pools) pool.free();
  }

  private drop(id: number): void {
    const { directory } = this;
    this.poolOfBank[this.heat.bankOf[id]].giveBack(directory.ramSlots[id]);
    directory.ramSlots[id] = -1;
    directory.setRamAddress(id, undefined);
    this.eviction.setEvictable(id, false);
    this.arrivals.delete(id);
    this.unsettled.delete(id);
    this.unwanted.delete(id);
  }

  private expertsOf(pool: SlotPool): number {
    return sum((this.banksOfPool.get(pool) as number[]).map((bank: number): number => this.banks[bank].experts));
  }

  /** The pool that holds the smallest share of its experts, unless all hold theirs. */
  private neediestPool(): SlotPool | undefined {
    const share = (pool: SlotPool): number => pool.capacity / this.expertsOf(pool);
    return this.pools.filter((pool: SlotPool): boolean => share(pool) < 1).sort((a, b) => share(a) - share(b))[0];
  }

  private takeSlot(pool: SlotPool, id: number, mayEvict: boolean): number | undefined {
    return pool.takeEmpty(id) ?? (mayEvict && this.evictColdest(pool) ? pool.takeEmpty(id) : undefined);
  }

  private evictColdest(pool: SlotPool): boolean {
    const id = this.eviction.coldest(this.banksOfPool.get(pool) as number[]);
    if (id >= 0) this.drop(id);
    return id >= 0;
  }
}
