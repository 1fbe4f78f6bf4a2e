import type { CardLink } from "../../backends/gpu/link.js";
import type { Kernels } from "../../backends/kernels.js";
import { bytesAt, Region, type Span } from "../../backends/memory.js";
import { Tensor } from "../../backends/tensor.js";
import { passageBytes } from "../../policy/placement/fill-cards.js";
import type { CardPool, ExpertLayout } from "../../policy/placement/layout.js";
import { type Demand, isPrompt, type Residency } from "../../policy/residency.js";
import type { CardBank, ExpertStream, ReadyExpert, WeightStore } from "../store.js";
import { commonTensors, type ExpertBank, packedExpertBytes, placeExpert } from "./bank.js";
import type { Tiers } from "./ram.js";

/** Small enough to find room in memory that the desktop has cut up, and large enough to make few buffers. */
const SLAB_BYTES = 1 << 30;

export interface VramPlan extends ExpertLayout {
  /** By card: from this many tokens, a prompt's expert is quicker to upload than to compute on the CPU. */
  readonly visitRows: readonly number[];
}

const packedBytesOf = (bank: ExpertBank, { matrices }: ReadyExpert): Uint8Array =>
  bytesAt(matrices[0], packedExpertBytes(bank));

/** Experts on the cards, above those in RAM and on disk. */
export class VramTier implements WeightStore {
  private readonly regions: Region[] = [];
  /** By pool and slot. */
  private readonly slots: Span[][] = [];
  /** By card: the slot through which visitors pass. */
  private readonly passages: Span[] = [];
  /** By bank and card. */
  private readonly cardBanks: CardBank[][];
  /** By id, for the residents. */
  private readonly ready: (ReadyExpert | undefined)[];
  /** Ids that were given a slot, and whose bytes have not yet passed through RAM. */
  private readonly awaited = new Set<number>();
  private readonly evicted: number[] = [];

  constructor(
    private readonly banks: readonly ExpertBank[],
    private readonly plan: VramPlan,
    private readonly residency: Residency,
    private readonly links: readonly CardLink[],
    private readonly ram: Tiers,
  ) {
    this.cardBanks = banks.map((): CardBank[] => []);
    this.ready = new Array(residency.slots.length).fill(undefined);
  }

  /** Reads the first residents, each of which passes through RAM and leaves no copy there. */
  async load(onLoaded: (bytes: number) => void): Promise<void> {
    const { plan, residency } = this;
    for (const pool of plan.pools) this.slots.push(this.allocateSlots(pool));
    this.links.forEach((_: CardLink, card: number): void => {
      const bytes = passageBytes(plan.pools.filter((pool: CardPool): boolean => pool.card === card));
      if (bytes > 0) this.passages[card] = { region: this.allocate(new Region(bytes), card), offset: 0 };
    });
    for (const bank of this.banks) {
      const first = bank.index * bank.experts;
      const experts = Array.from({ length: bank.experts }, (_: unknown, expert: number): number => expert);
      for (const pool of new Set(residency.pools.subarray(first, first + bank.experts))) {
        if (pool >= 0) await this.copyBank(bank, plan.pools[pool].card);
      }
      const residents = experts.filter((expert: number): boolean => residency.slots[first + expert] >= 0);
      await this.ram.readEach(bank, residents, onLoaded, (inRam: ReadyExpert): Promise<void> => {
        const { card, matrices } = this.seat(bank, inRam.expert);
        return this.links[card.place].stage(packedBytesOf(bank, inRam), matrices[0]);
      });
    }
  }

  holdsAll(bank: ExpertBank, card: number): boolean {
    const homes = this.plan.homes[bank.index];
    const pool = this.plan.pools[this.residency.pools[bank.index * bank.experts]];
    return homes.length === 1 && pool?.card === card && pool.slots === pool.experts;
  }

  readRows(...args: Parameters<WeightStore["readRows"]>): Promise<void> {
    return this.ram.readRows(...args);
  }

  fetchExperts(bank: ExpertBank, demand: Demand): ExpertStream {
    const first = bank.index * bank.experts;
    const onCards: ReadyExpert[] = [];
    for (const expert of demand.experts)
      if (this.ready[first + expert]) onCards.push(this.ready[first + expert] as ReadyExpert);
    if (this.links.length > 1) onCards.sort((a, b) => (a.card as CardBank).place - (b.card as CardBank).place);
    const misses = this.ram.fetchExperts(bank, demand);
    for (const { newcomer, evicted } of this.residency.route(bank.index, demand)) {
      this.awaited.add(newcomer);
      if (evicted < 0) continue;
      this.ready[evicted] = undefined;
      this.evicted.push(evicted);
    }
    return { onCards, next: this.passingThrough(bank, demand, misses) };
  }

  /** Swaps take effect here, whenever their uploads end. */
  beginPass(): void {
    for (const { device } of this.links) device.join();
  }

  /** Must follow every pass, a failed one too. */
  endPass(tokens: number): void {
    for (const id of this.awaited) this.residency.vacate(id);
    this.awaited.clear();
    this.residency.advance(tokens);
    for (const id of this.evicted.splice(0)) this.ram.prefetch(id);
  }

  free(): void {
    for (const region of this.regions) region.free();
  }

  /** Hands on the misses. Newcomers are uploaded as they pass, and so are those with enough tokens to be worth a visit. */
  private passingThrough(bank: ExpertBank, demand: Demand, misses: ExpertStream): ExpertStream["next"] {
    const { plan, residency } = this;
    const first = bank.index * bank.experts;
    const visitors: ReadyExpert[] = [];
    const visits = ({ expert }: ReadyExpert): boolean =>
      isPrompt(demand.tokens) &&
      demand.rows[expert] >= plan.visitRows[plan.pools[residency.pools[first + expert]]?.card];
    return async (kernels: Kernels): Promise<readonly ReadyExpert[]> => {
      const batch: ReadyExpert[] = [];
      for (const inRam of visitors.length > 0 ? [] : await misses.next(kernels)) {
        if (this.awaited.delete(first + inRam.expert)) {
          const { card, matrices } = this.seat(bank, inRam.expert);
          await this.links[card.place].stage(packedBytesOf(bank, inRam), matrices[0]);
        }
        (visits(inRam) ? visitors : batch).push(inRam);
      }
      // One at a time, so that what a card is asked to do together never depends on the order of the disk's reads.
      const visitor = visitors.pop();
      return visitor ? [await this.visit(bank, visitor), ...batch] : batch;
    };
  }

  private async visit(bank: ExpertBank, inRam: ReadyExpert): Promise<ReadyExpert> {
    const id = bank.index * bank.experts + inRam.expert;
    const { card } = this.plan.pools[this.residency.pools[id]];
    const link = this.links[card];
    const seated = this.ready[id];
    if (!seated) await link.stage(packedBytesOf(bank, inRam), this.passages[card]);
    link.device.join();
    return (
      seated ?? {
        expert: inRam.expert,
        matrices: placeExpert(bank, this.passages[card]),
        card: this.cardBanks[bank.index][card],
      }
    );
  }

  private seat(bank: ExpertBank, expert: number): Required<ReadyExpert> {
    const id = bank.index * bank.experts + expert;
    const pool = this.residency.pools[id];
    const matrices = placeExpert(bank, this.slots[pool][this.residency.slots[id]]);
    const seated = { expert, matrices, card: this.cardBanks[bank.index][this.plan.pools[pool].card] };
    this.ready[id] = seated;
    return seated;
  }

  private allocateSlots({ card, slotBytes, slots }: CardPool): Span[] {
    const perSlab = Math.max(1, Math.floor(Math.min(SLAB_BYTES, this.links[card].device.maxRegionBytes) / slotBytes));
    const places: Span[] = [];
    while (places.length < slots) {
      const slab = new Region();
      for (let left = Math.min(perSlab, slots - places.length); left > 0; left--) places.push(slab.reserve(slotBytes));
      this.allocate(slab, card);
    }
    return places;
  }

  private async copyBank(bank: ExpertBank, card: number): Promise<void> {
    const region = new Region();
    const copies = new Map(
      commonTensors(bank).map((x) => [x, Tensor.at(region.reserve(x.rows * x.cols * 4), x.rows, x.cols)]),
    );
    if (copies.size > 0) this.allocate(region, card);
    for (const [x, copy] of copies) await this.links[card].stage(bytesAt(x, x.rows * x.cols * 4), copy);
    this.cardBanks[bank.index][card] = {
      place: card,
      shapes: bank.shapes,
      codebooks: bank.codebooks?.map(({ codec, entries }) => ({ codec, entries: copies.get(entries) as Tensor })),
      biases: bank.biases?.map((bias: Tensor): Tensor => copies.get(bias) as Tensor),
    };
  }

  private allocate(region: Region, card: number): Region {
    this.regions.push(region.allocate(this.links[card].device));
    return region;
  }
}
