import { type ExpertLayout, homeOf, poolIndex, type Workload } from "./placement/layout.js";

const HALVING_TOKENS = 1024;
/** A pass of more tokens than this is a prompt's. Fewer are several answers at once. */
const PROMPT_TOKENS = 16;
/** A prompt only hints at the answer's routing, so it adds the heat of this many tokens at most. */
const PROMPT_WEIGHT_TOKENS = 64;
const SAVED_WEIGHT_TOKENS = 256;
/** Swaps in one layer of one pass. Each costs the host a copy of the expert. */
const PROMPT_SWAPS = 24;
const DECODE_SWAPS = 1;

export const isPrompt = (tokens: number): boolean => tokens > PROMPT_TOKENS;

// The margin keeps two experts of similar heat from trading places forever.
const displaces = (newcomer: number, resident: number): boolean => newcomer > resident * 1.25 + 4;
// A prompt only hints at the answer, so its margin is wider, and a single use counts for nothing.
const outdoes = (newcomerUses: number, residentUses: number): boolean => newcomerUses > residentUses * 2 + 1;

/** The experts that a layer's router chose. */
export interface Demand {
  readonly experts: readonly number[];
  /** By expert: how many tokens chose it. */
  readonly rows: Int32Array;
  /** The tokens that the router saw. */
  readonly tokens: number;
}

export interface Swap {
  readonly newcomer: number;
  /** -1 where the slot was empty. */
  readonly evicted: number;
}

/**
 * Which experts have the cards' slots. An expert's id is `bank * expertsPerLayer + expert`. Every decision follows
 * from the routing alone, and not from the clock, so two runs from the same heat compute each expert in the same place.
 */
export class Residency {
  /** By id: its pool, or -1 if it has no home card; and its slot there, or -1. */
  readonly pools: Int32Array;
  readonly slots: Int32Array;
  /** By pool and slot: an id, or -1. */
  private readonly residents: Int32Array[];
  /** By pool: no resident is colder. It spares a search for each of the many misses that could displace none. */
  private readonly floors: number[];
  private readonly heat: Float32Array;
  /** By id: how many tokens of the current prompt chose it. */
  private readonly promptUses: Uint32Array;
  private readonly experts: number;
  private inPrompt = false;
  private decodedTokens = 0;

  constructor(
    { banks, expertsPerLayer, heat }: Pick<Workload, "banks" | "expertsPerLayer" | "heat">,
    { homes, pools }: ExpertLayout,
    private readonly replans = true,
  ) {
    const count = banks.length * expertsPerLayer;
    this.experts = expertsPerLayer;
    this.pools = new Int32Array(count).map((_: number, id: number): number => {
      const bank = Math.floor(id / expertsPerLayer);
      return poolIndex(pools, homeOf(homes[bank], id % expertsPerLayer), banks[bank].slotBytes);
    });
    this.slots = new Int32Array(count).fill(-1);
    this.residents = pools.map(({ slots }): Int32Array => new Int32Array(slots).fill(-1));
    this.floors = pools.map((): number => -Infinity);
    this.heat = heat?.map((share: number): number => share * SAVED_WEIGHT_TOKENS) ?? new Float32Array(count);
    this.promptUses = new Uint32Array(count);
    this.fillHottestFirst();
  }

  /** Counts a layer's routing, and gives slots to some of its misses. The caller uploads them, or calls `vacate`. */
  route(bank: number, { experts, rows, tokens }: Demand): Swap[] {
    const first = bank * this.experts;
    const ofPrompt = isPrompt(tokens);
    const weight = Math.min(1, PROMPT_WEIGHT_TOKENS / tokens);
    const misses: number[] = [];
    for (const expert of experts) {
      const id = first + expert;
      this.heat[id] += rows[expert] * weight;
      if (ofPrompt) this.promptUses[id] += rows[expert];
      if (this.slots[id] < 0 && this.pools[id] >= 0) misses.push(id);
    }
    if (misses.length === 0) return [];
    if (!ofPrompt) return this.promote(misses, first, rows);
    return this.replans ? this.replan(misses, first) : [];
  }

  /** Ends a pass. */
  advance(tokens: number): void {
    if (this.inPrompt && !isPrompt(tokens)) this.promptUses.fill(0);
    this.inPrompt = isPrompt(tokens);
    if (!this.inPrompt) this.decodedTokens += tokens;
    if (this.decodedTokens < HALVING_TOKENS) return;
    this.decodedTokens -= HALVING_TOKENS;
    for (let id = 0; id < this.heat.length; id++) this.heat[id] /= 2;
    this.floors.fill(-Infinity);
  }

  /** Empties the slot of a newcomer that never arrived. */
  vacate(id: number): void {
    if (this.slots[id] < 0) return;
    this.residents[this.pools[id]][this.slots[id]] = -1;
    this.floors[this.pools[id]] = -Infinity;
    this.slots[id] = -1;
  }

  /** Without heat, every layer gets the same share. */
  private fillHottestFirst(): void {
    const { heat, experts } = this;
    const filled = this.residents.map((): number => 0);
    const ids = Array.from(heat.keys()).sort((a, b) => heat[b] - heat[a] || (a % experts) - (b % experts));
    for (const id of ids) {
      const pool = this.pools[id];
      if (pool >= 0 && filled[pool] < this.residents[pool].length) this.seat(id, filled[pool]++);
    }
  }

  /** Each newcomer may take the slot of the coldest resident that this layer is not about to use. */
  private promote(misses: number[], first: number, rows: Int32Array): Swap[] {
    const { heat, floors, experts } = this;
    const swaps: Swap[] = [];
    for (const id of misses.sort((a: number, b: number): number => heat[b] - heat[a])) {
      const pool = this.pools[id];
      if (swaps.length === DECODE_SWAPS || !displaces(heat[id], floors[pool])) continue;
      const residents = this.residents[pool];
      let [coldest, least, floor] = [-1, Infinity, Infinity];
      for (let slot = 0; slot < residents.length; slot++) {
        const resident = residents[slot];
        const own = resident < 0 ? -Infinity : heat[resident];
        if (own < floor) floor = own;
        if (own >= least || (resident >= first && resident < first + experts && rows[resident - first] > 0)) continue;
        coldest = slot;
        least = own;
      }
      floors[pool] = floor;
      if (displaces(heat[id], least)) swaps.push(this.seat(id, coldest));
    }
    return swaps;
  }

  /**
   * The residents that the prompt uses least give way to the experts that it uses most, whatever their heat. A long
   * prompt uses nearly all of them, so one may go that this layer is about to use: the upload must follow that use.
   */
  private replan(misses: number[], first: number): Swap[] {
    const { heat, pools, promptUses } = this;
    const residents = Array.from({ length: this.experts }, (_: unknown, expert: number): number => first + expert)
      .filter((id: number): boolean => this.slots[id] >= 0)
      .sort((a: number, b: number): number => promptUses[a] - promptUses[b] || heat[a] - heat[b]);
    const swaps: Swap[] = [];
    for (const id of misses.sort((a: number, b: number): number => promptUses[b] - promptUses[a])) {
      const at = residents.findIndex((resident: number): boolean => pools[resident] === pools[id]);
      if (at < 0 || !outdoes(promptUses[id], promptUses[residents[at]])) continue;
      const [evicted] = residents.splice(at, 1);
      // Or the answer's first tokens would undo the swap.
      if (heat[id] < heat[evicted]) [heat[id], heat[evicted]] = [heat[evicted], heat[id]];
      if (swaps.push(this.seat(id, this.slots[evicted])) === PROMPT_SWAPS) break;
    }
    return swaps;
  }

  private seat(newcomer: number, slot: number): Swap {
    const residents = this.residents[this.pools[newcomer]];
    const evicted = residents[slot];
    if (evicted >= 0) this.slots[evicted] = -1;
    residents[slot] = newcomer;
    this.slots[newcomer] = slot;
    return { newcomer, evicted };
  }
}
