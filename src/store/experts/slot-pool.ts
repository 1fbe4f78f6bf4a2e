import { type Allocator, Region, type Span } from "../../backends/memory.js";

/** Memory is taken, and given back under pressure, in slabs of about this size. */
const SLAB_BYTES = 256 << 20;

/** Equal slots for experts. It knows which expert may be evicted from each, and nothing else about them. */
export class SlotPool {
  /** By slot: the expert that may be evicted from it, or -1 while it is empty or its expert is in use. */
  readonly evictable: Int32Array;
  private readonly places: Span[] = [];
  private readonly slabs: Region[] = [];
  private empty: number[];
  /** One place more than there are slots. An expert is packed into it, and the place that it leaves is the next. */
  private spare: Span;
  private retired = 0;

  constructor(allocator: Allocator, slotBytes: number, slots: number) {
    const perSlab = Math.max(1, Math.floor(SLAB_BYTES / slotBytes));
    for (let left = slots + 1; left > 0; left -= perSlab) {
      const region = new Region(Math.min(left, perSlab) * slotBytes).allocate(allocator);
      this.slabs.push(region);
      for (let offset = 0; offset < region.bytes; offset += slotBytes) this.places.push({ region, offset });
    }
    this.spare = this.places.shift() as Span;
    this.evictable = new Int32Array(slots).fill(-1);
    this.empty = Array.from({ length: slots }, (_: unknown, i: number): number => slots - 1 - i);
  }

  get capacity(): number {
    return this.places.length - this.retired;
  }

  placeOf(slot: number): Span {
    return this.places[slot];
  }

  takeEmpty(): number | undefined {
    return this.empty.pop();
  }

  giveBack(slot: number): void {
    this.evictable[slot] = -1;
    this.empty.push(slot);
  }

  /** Moves a slot to the spare place, and returns that. Its old place keeps its bytes until the next move. */
  moveToSpare(slot: number): Span {
    [this.places[slot], this.spare] = [this.spare, this.places[slot]];
    return this.places[slot];
  }

  /**
   * Frees the last slab for good, if `keepSlots` remain, and returns its size. `vacate` must give back the slot that
   * it is called with, if that holds an expert.
   */
  shrink(keepSlots: number, vacate: (slot: number) => void): number {
    const slab = this.slabs[this.slabs.length - 1];
    const inSlab = (slot: number): boolean => this.places[slot].region === slab;
    const lost = Array.from(this.places.keys()).filter(inSlab);
    if (this.slabs.length === 1 || this.capacity - lost.length <= keepSlots) return 0;
    if (this.spare.region === slab) {
      const donor = this.places.findIndex(
        ({ region }: Span): boolean => region !== slab && this.slabs.includes(region),
      );
      this.moveToSpare(donor);
      lost.push(donor);
    }
    for (const slot of lost) vacate(slot);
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
