import { type Allocator, Region, type Span } from "../../backends/memory.js";

/** Memory is taken, and given back under pressure, in slabs of about this size. */
const SLAB_BYTES = 256 << 20;

/** Equal slots for experts. It knows which expert has each, and nothing else about them. */
export class SlotPool {
  /** By slot: the id of its expert, or -1. */
  readonly owners: Int32Array;
  private readonly addresses: Span[] = [];
  private readonly slabs: Region[] = [];
  private empty: number[];
  /** One address more than there are slots. An expert is packed into it, and the address that it leaves is the next. */
  private spare: Span;
  private retired = 0;

  constructor(allocator: Allocator, slotBytes: number, slots: number) {
    const perSlab = Math.max(1, Math.floor(SLAB_BYTES / slotBytes));
    for (let left = slots + 1; left > 0; left -= perSlab) {
      const region = new Region(Math.min(left, perSlab) * slotBytes).allocate(allocator);
      this.slabs.push(region);
      for (let offset = 0; offset < region.bytes; offset += slotBytes) this.addresses.push({ region, offset });
    }
    this.spare = this.addresses.shift() as Span;
    this.owners = new Int32Array(slots).fill(-1);
    this.empty = Array.from({ length: slots }, (_: unknown, i: number): number => slots - 1 - i);
  }

  get capacity(): number {
    return this.addresses.length - this.retired;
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

  /**
   * Frees the last slab for good, if `keepSlots` remain, and returns its size. `evict` must give back the slot of
   * the expert that it is called with.
   */
  shrink(keepSlots: number, evict: (id: number) => void): number {
    const slab = this.slabs[this.slabs.length - 1];
    const inSlab = (slot: number): boolean => this.addresses[slot].region === slab;
    const lost = Array.from(this.addresses.keys()).filter(inSlab);
    if (this.slabs.length === 1 || this.capacity - lost.length <= keepSlots) return 0;
    if (this.spare.region === slab) {
      const donor = this.addresses.findIndex(
        ({ region }: Span): boolean => region !== slab && this.slabs.includes(region),
      );
      this.moveToSpare(donor);
      lost.push(donor);
    }
    for (const slot of lost) if (this.owners[slot] >= 0) evict(this.owners[slot]);
    this.empty = this.empty.filter((slot: number): boolean => !inSlab(slot));
    this.retired += lost.length;
    this.slabs.pop();
    slab.free();
    return slab.bytes;
  }

  free(): void {
    for (const slab of this.slabs) slab.free();
  }
}
