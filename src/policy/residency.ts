import type { Demand, Heat } from "./heat.js";
import { type CardPool, type ExpertLayout, homeOf, poolIndex, type Workload } from "./placement/layout.js";

/** Swaps in one layer of one pass. Each costs the host a copy of the expert. */
const PROMPT_SWAPS = 24;
const DECODE_SWAPS = 1;
/** Every so many decode passes, what is remembered beside the heat fades about as much as the heat has. */
const FADING = { passes: 16, factor: 0.99 };

// The margin keeps two experts of similar heat from trading places forever.
const displaces = (uses: number, residentUses: number): boolean => uses > residentUses * 1.25 + 4;
// A prompt only hints at the answer, so its margin is wider, and a single use counts for nothing.
const displacesInPrompt = (uses: number, residentUses: number): boolean => uses > residentUses * 2 + 1;

export interface Swap {
  readonly promoted: number;
  /** -1 where the slot was empty. */
  readonly evicted: number;
}

/** By expert id: its pool on the cards, or -1 if it has no home card; and its slot there, or -1. */
export interface CardSlots {
  readonly cardPools: Int32Array;
  readonly cardSlots: Int32Array;
}

/**
 * Decides which experts have the cards' slots, and notes that in the directory. Every decision follows from the routing
 * alone, and not from the clock, so two runs from the same heat compute each expert in the same place.
 */
export class Residency {
  private readonly pools: Int32Array;
  private readonly slots: Int32Array;
  /** By pool and slot: an id, or -1. */
  private readonly residents: Int32Array[];
  /** By pool: the uses of its coldest resident when last searched. Most misses fall short of it, and need no search. */
  private readonly floors: number[];
  /** By id: uses that are added to its heat, so that an answer's first tokens do not undo its prompt's swaps. */
  private readonly credits: Float32Array;
  /** By id: how many tokens of the current prompt chose it. */
  private readonly promptUses: Uint32Array;
  private wasInPrompt = false;
  private decodePasses = 0;

  constructor(
    banks: Workload["banks"],
    { homes, pools }: ExpertLayout,
    private readonly heat: Heat,
    { cardPools, cardSlots }: CardSlots,
    private readonly replans = true,
  ) {
    for (const [bank, { firstId, experts }] of heat.ids.entries()) {
      for (let expert = 0; expert < experts; expert++) {
        cardPools[firstId + expert] = poolIndex(pools, homeOf(homes[bank], expert), banks[bank].slotBytes);
      }
    }
    this.pools = cardPools;
    this.slots = cardSlots.fill(-1);
    this.residents = pools.map(({ slots }): Int32Array => new Int32Array(slots).fill(-1));
    this.floors = pools.map((): number => -Infinity);
    this.credits = new Float32Array(cardSlots.length);
    this.promptUses = new Uint32Array(cardSlots.length);
    this.fillHottestFirst(pools);
  }

  /** Gives slots to some of a bank's misses, which the heat has seen. The caller uploads them, or calls `vacate`. */
  promote(bank: number, { experts, rows }: Demand): Swap[] {
    const { firstId } = this.heat.ids[bank];
    const { inPrompt } = this.heat;
    const misses: number[] = [];
    for (const expert of experts) {
      const id = firstId + expert;
      if (inPrompt) this.promptUses[id] += rows[expert];
      if (this.slots[id] < 0 && this.pools[id] >= 0) misses.push(id);
    }
    if (misses.length === 0) return [];
    if (!inPrompt) return this.promoteByHeat(misses, firstId, rows);
    return this.replans ? this.promoteByPrompt(misses, bank) : [];
  }

  endPass(): void {
    const { inPrompt } = this.heat;
    if (this.wasInPrompt && !inPrompt) this.promptUses.fill(0);
    this.wasInPrompt = inPrompt;
    if (!inPrompt && ++this.decodePasses % FADING.passes !== 0) return;
    this.floors.fill(-Infinity);
    for (let id = 0; !inPrompt && id < this.credits.length; id++) this.credits[id] *= FADING.factor;
  }

  /** Empties the slot of a promoted expert that never arrived. */
  vacate(id: number): void {
    if (this.slots[id] < 0) return;
    this.residents[this.pools[id]][this.slots[id]] = -1;
    this.floors[this.pools[id]] = -Infinity;
    this.slots[id] = -1;
  }

  private readonly usesOf = (id: number): number => this.heat.uses(id) + this.credits[id];

  /** Without heat, every layer gets the same share. A pool with room for all is filled in order, bank after bank. */
  private fillHottestFirst(pools: readonly CardPool[]): void {
    const { bankOf, ids } = this.heat;
    const shares = this.heat.save();
    const numberInBank = (id: number): number => id - ids[bankOf[id]].firstId;
    const filled = this.residents.map((): number => 0);
    const hasRoom = (id: number): boolean => pools[this.pools[id]]?.slots === pools[this.pools[id]]?.experts;
    const competing = [...shares.keys()].filter((id: number): boolean => !hasRoom(id));
    competing.sort((a, b) => shares[b] - shares[a] || numberInBank(a) - numberInBank(b));
    for (const id of [...shares.keys()].filter(hasRoom).concat(competing)) {
      const pool = this.pools[id];
      if (pool >= 0 && filled[pool] < this.residents[pool].length) this.assign(id, filled[pool]++);
    }
  }

  /** Each miss may take the slot of the coldest resident that this layer is not about to use. */
  private promoteByHeat(misses: number[], firstId: number, rows: Int32Array): Swap[] {
    const { usesOf, floors } = this;
    const swaps: Swap[] = [];
    for (const id of misses.sort((a: number, b: number): number => usesOf(b) - usesOf(a))) {
      const pool = this.pools[id];
      if (swaps.length === DECODE_SWAPS || !displaces(usesOf(id), floors[pool])) continue;
      const residents = this.residents[pool];
      let [coldest, least, floor] = [-1, Infinity, Infinity];
      for (let slot = 0; slot < residents.length; slot++) {
        const resident = residents[slot];
        const own = resident < 0 ? -Infinity : usesOf(resident);
        if (own < floor) floor = own;
        const isInUse = resident >= firstId && resident < firstId + rows.length && rows[resident - firstId] > 0;
        if (own >= least || isInUse) continue;
        coldest = slot;
        least = own;
      }
      floors[pool] = floor;
      if (displaces(usesOf(id), least)) swaps.push(this.assign(id, coldest));
    }
    return swaps;
  }

  /**
   * The residents that the prompt uses least give way to the experts that it uses most, whatever their heat. A long
   * prompt uses nearly all of them, so one may go that this layer is about to use: the upload must follow that use.
   */
  private promoteByPrompt(misses: number[], bank: number): Swap[] {
    const { usesOf, pools, promptUses } = this;
    const { firstId, experts } = this.heat.ids[bank];
    const residents = Array.from({ length: experts }, (_: unknown, expert: number): number => firstId + expert)
      .filter((id: number): boolean => this.slots[id] >= 0)
      .sort((a: number, b: number): number => promptUses[a] - promptUses[b] || usesOf(a) - usesOf(b));
    const swaps: Swap[] = [];
    for (const id of misses.sort((a: number, b: number): number => promptUses[b] - promptUses[a])) {
      const at = residents.findIndex((resident: number): boolean => pools[resident] === pools[id]);
      if (at < 0 || !displacesInPrompt(promptUses[id], promptUses[residents[at]])) continue;
      const [evicted] = residents.splice(at, 1);
      const lead = Math.max(usesOf(evicted) - usesOf(id), 0);
      this.credits[id] += lead;
      this.credits[evicted] -= lead;
      if (swaps.push(this.assign(id, this.slots[evicted])) === PROMPT_SWAPS) break;
    }
    return swaps;
  }

  private assign(promoted: number, slot: number): Swap {
    const residents = this.residents[this.pools[promoted]];
    const evicted = residents[slot];
    if (evicted >= 0) this.slots[evicted] = -1;
    residents[slot] = promoted;
    this.slots[promoted] = slot;
    return { promoted, evicted };
  }
}
