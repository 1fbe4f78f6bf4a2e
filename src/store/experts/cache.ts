import type { Kernels } from "../../backends/kernels.js";
import type { Matrix } from "../../backends/matrix.js";
import type { Allocator } from "../../backends/memory.js";
import type { Heat } from "../../policy/heat.js";
import type { PoolPlan } from "../../policy/plan.js";
import type { Disk, Transfer } from "../disk.js";
import type { MatrixSource } from "../sources/source.js";
import { type Envelope, type ExpertBank, extentsOf, placeExpert, slotBytes } from "./bank.js";
import { SlotPool } from "./slot-pool.js";

interface Arrival {
  readonly sources: readonly MatrixSource[];
  readonly envelope?: Envelope;
  /** Its places are those of the sources, and then the envelope's. */
  readonly transfer: Transfer;
}

/** An expert that has a slot. It is being read, or read, or packed and ready. */
export class CachedExpert {
  matrices?: readonly Matrix[];

  constructor(
    readonly id: number,
    readonly expert: number,
    readonly pool: SlotPool,
    readonly slot: number,
    /** Dropped once the expert is packed. */
    public arrival: Arrival | undefined,
  ) {}

  get reading(): boolean {
    return (this.arrival?.transfer.pending ?? 0) > 0;
  }
}

/** The experts in RAM. One that is held cannot be evicted; a miss takes the slot of the coldest that is not. */
export class ExpertCache {
  private readonly pools: SlotPool[];
  private readonly poolOfBank: SlotPool[];
  private readonly entries: (CachedExpert | undefined)[];
  /** Released before their reads ended, so their slots are not yet free to take. */
  private readonly unsettled = new Set<CachedExpert>();

  constructor(
    banks: readonly ExpertBank[],
    plans: readonly PoolPlan[],
    /** False when the user asked for no cache: slots are then only for passing through. */
    private readonly keeps: boolean,
    allocator: Allocator,
    private readonly disk: Disk,
    private readonly heat: Heat,
    /** An expert that a card holds gives up its slot here as soon as it is released. */
    private readonly isOnCard: (id: number) => boolean,
  ) {
    this.pools = plans.map(({ slotBytes, slots }: PoolPlan): SlotPool => new SlotPool(allocator, slotBytes, slots));
    this.poolOfBank = banks.map((bank: ExpertBank): SlotPool => {
      const needed = slotBytes(bank);
      return this.pools[plans.findIndex((plan: PoolPlan): boolean => plan.slotBytes >= needed)];
    });
    this.entries = new Array(banks.length * (banks[0]?.experts ?? 0)).fill(undefined);
  }

  capacity(bank: ExpertBank): number {
    return this.poolOfBank[bank.index].capacity;
  }

  has(bank: ExpertBank, expert: number): boolean {
    return this.entries[bank.index * bank.experts + expert] !== undefined;
  }

  /** Holds an expert, and starts to read it if it is absent. Gives nothing when no slot can be had. */
  hold(bank: ExpertBank, expert: number, mayEvict = true): CachedExpert | undefined {
    const id = bank.index * bank.experts + expert;
    const present = this.entries[id];
    if (present) {
      present.pool.evictable[present.slot] = -1;
      this.unsettled.delete(present);
      return present;
    }
    const pool = this.poolOfBank[bank.index];
    const slot = pool.takeEmpty() ?? (mayEvict ? this.evictColdest(pool) : undefined);
    if (slot === undefined) return undefined;
    const sources = bank.sources(expert);
    const envelope = bank.envelope?.(expert);
    const transfer = this.disk.fetch(extentsOf(sources).concat(envelope?.extent ?? []), pool.placeOf(slot));
    this.entries[id] = new CachedExpert(id, expert, pool, slot, { sources, envelope, transfer });
    return this.entries[id];
  }

  /** The matrices of a held expert whose reads have ended. */
  open(entry: CachedExpert, kernels: Kernels): readonly Matrix[] {
    if (!entry.arrival) return entry.matrices as readonly Matrix[];
    const { sources, envelope, transfer } = entry.arrival;
    if (transfer.error) throw transfer.error;
    const matrices = placeExpert({ shapes: sources }, entry.pool.moveToSpare(entry.slot));
    let extent = 0;
    try {
      envelope?.check(transfer.places[transfer.places.length - 1], kernels);
      for (const [index, source] of sources.entries()) {
        source.pack(transfer.places.slice(extent, extent + source.extents.length), matrices[index], kernels);
        extent += source.extents.length;
      }
    } catch (error) {
      transfer.error = error as Error;
      throw error;
    }
    entry.arrival = undefined;
    entry.matrices = matrices;
    return matrices;
  }

  release(entry: CachedExpert): void {
    if (entry.reading) this.unsettled.add(entry);
    else if (!this.keeps || entry.arrival?.transfer.error || this.isOnCard(entry.id)) this.drop(entry);
    else entry.pool.evictable[entry.slot] = entry.id;
  }

  /** Takes note of finished reads. */
  poll(): void {
    this.disk.poll();
    for (const entry of this.unsettled) {
      if (entry.reading) continue;
      this.unsettled.delete(entry);
      this.release(entry);
    }
  }

  /** Gives at least `bytes` back to the system for good, or as much as can go. Nothing may be held or being read. */
  shrink(bytes: number, keepSlots: number): number {
    let freed = 0;
    for (let before = -1; freed < bytes && freed > before; ) {
      before = freed;
      for (const pool of this.pools) {
        freed += pool.shrink(keepSlots, (slot: number): void => {
          const entry = this.entries[pool.evictable[slot]];
          if (entry) this.drop(entry);
        });
      }
    }
    return freed;
  }

  free(): void {
    for (const pool of this.pools) pool.free();
  }

  private drop(entry: CachedExpert): void {
    this.entries[entry.id] = undefined;
    entry.pool.giveBack(entry.slot);
  }

  private evictColdest(pool: SlotPool): number | undefined {
    const slot = this.heat.coldest(pool.evictable);
    if (slot >= 0) this.drop(this.entries[pool.evictable[slot]] as CachedExpert);
    return pool.takeEmpty();
  }
}
