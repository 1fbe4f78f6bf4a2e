import type { Heat } from "./heat.js";

const STALE = -1;

/**
 * Finds the expert that a cache should evict: the one that is expected last. A bank's heat changes once a pass, so each
 * bank's coldest expert is remembered, and a search looks only at the banks that have changed.
 */
export class Eviction {
  /** By id. */
  private readonly evictable: Uint8Array;
  /** By bank: its coldest evictable expert or -1, when that is due, and the bank's `ranAt` when it was found. */
  private readonly candidates: Int32Array;
  private readonly due: Float64Array;
  private readonly foundAt: Float64Array;

  constructor(private readonly heat: Heat) {
    const banks = heat.banks.length;
    this.evictable = new Uint8Array(heat.bankOf.length);
    this.candidates = new Int32Array(banks);
    this.due = new Float64Array(banks);
    this.foundAt = new Float64Array(banks).fill(STALE);
  }

  setEvictable(id: number, evictable: boolean): void {
    this.evictable[id] = Number(evictable);
    const bank = this.heat.bankOf[id];
    if (evictable || this.candidates[bank] === id) this.foundAt[bank] = STALE;
  }

  /** The id to evict from among these banks, or -1 if none may go. */
  coldest(banks: readonly number[]): number {
    let id = -1;
    let latest = -Infinity;
    for (let i = 0; i < banks.length; i++) {
      const bank = banks[i];
      if (this.foundAt[bank] !== this.heat.banks[bank].ranAt) this.search(bank);
      if (this.due[bank] > latest) {
        id = this.candidates[bank];
        latest = this.due[bank];
      }
    }
    return id;
  }

  private search(bank: number): void {
    const { evictable } = this;
    const heat = this.heat.banks[bank];
    const { firstId, experts } = this.heat.ids[bank];
    let coldest = -1;
    let least = Infinity;
    for (let expert = 0; expert < experts; expert++) {
      if (evictable[firstId + expert] === 0) continue;
      const chance = heat.chance(expert);
      if (chance < least) {
        least = chance;
        coldest = expert;
      }
    }
    this.candidates[bank] = coldest < 0 ? -1 : firstId + coldest;
    this.due[bank] = coldest < 0 ? -Infinity : heat.due(coldest);
    this.foundAt[bank] = heat.ranAt;
  }
}
