import { type Allocator, Region, type Span } from "../../backends/memory.js";

/** Memory is taken, and given back under pressure, in slabs of about this size. */
const SLAB_BYTES = 256 << 20;

/** Equal slots for experts. It knows which expert has each, and nothing else about them. */
export class SlotPool {
  /** By slot: the id of its expert, or -1. */
  private readonly owners: number[] = [];
  private readonly addresses: Span[] = [];
  private readonly slabs: Region[] = [];
  private empty: number[] = [];
  /** Slots whose memory was given back. */
  private readonly retired = new Set<number>();
  /** One address more than there are slots. An expert is packed into it, and the address that it leaves is the next. */
  private spare: Span;

  constructor(
    private readonly allocator: Allocator,
    readonly slotBytes: number,
    slots: number,
  ) {
    const perSlab = Math.max(1, Math.floor(SLAB_BYTES / slotBytes));
    const addresses: Span[] = [];
    for (let left = slots + 1; left > 0; left -= perSlab) addresses.push(...this.addSlab(Math.min(left, perSlab)));
    this.spare = addresses.shift() as Span;
    this.addSlots(addresses);
  }

  get capacity(): number {
    return this.addresses.length - this.retired.size;
  }

  addressOf(slot: number): Span {
    return this.addresses[slot];
  }

  takeEmpty(id: number): number | undefined {
    const slot = this.empty.pop();
    if (slot !== undefined) this.owners[slot] = id;
    return slot;
  }

  giveBack(slot: number): void {
    this.owners[slot] = -1;
    this.empty.push(slot);
  }

  /** Moves a slot to the spare address, and returns that. Its old address keeps its bytes until the next move. */
  moveToSpare(slot: number): Span {
    [this.addresses[slot], this.spare] = [this.spare, this.addresses[slot]];
    return this.addresses[slot];
  }

  /** Adds a slab of this many slots. */
  grow(slots: number): void {
    this.addSlots(this.addSlab(slots));
  }

  /**
   * Frees the last slab, if over `keepSlots` remain, and returns its size. `evict` must give back the slot of the expert
   * that it is called with. Freeing memory waits for all reads, so none can still arrive at a lost slot.
   */
  shrink(keepSlots: number, evict: (id: number) => void): number {
    const slab = this.slabs[this.slabs.length - 1];
    const live = Array.from(this.addresses.keys()).filter((slot: number): boolean => !this.retired.has(slot));
    const lost = live.filter((slot: number): boolean => this.addresses[slot].region === slab);
    if (this.slabs.length === 1 || this.capacity - lost.length <= keepSlots) return 0;
    if (this.spare.region === slab) {
      const donor = live.find((slot: number): boolean => this.addresses[slot].region !== slab) as number;
      this.moveToSpare(donor);
      lost.push(donor);
    }
    for (const slot of lost) {
      if (this.owners[slot] >= 0) evict(this.owners[slot]);
      this.retired.add(slot);
    }
    this.empty = this.empty.filter((slot: number): boolean => !this.retired.has(slot));
    this.slabs.pop();
    slab.free();
    return slab.bytes;
  }

  free(): void {
    for (const slab of this.slabs) slab.free();
  }

  private addSlab(slots: number): Span[] {
    const region = new Region(slots * this.slotBytes).allocate(this.allocator);
    this.slabs.push(region);
    return Array.from({ length: slots }, (_: unknown, i: number): Span => ({ region, offset: i * this.slotBytes }));
  }

  /** The new slots are taken in order, and after those that were empty already. */
  private addSlots(addresses: readonly Span[]): void {
    const reusable = [...this.retired];
    const slots = addresses.map((address: Span): number => {
      const slot = reusable.pop() ?? this.addresses.length;
      this.retired.delete(slot);
      this.addresses[slot] = address;
      this.owners[slot] = -1;
      return slot;
    });
    this.empty = slots.reverse().concat(this.empty);
  }
}
