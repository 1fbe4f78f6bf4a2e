import { packedExpertBytes } from "../../backends/expert-operands.js";
import type { ReadyExpert } from "../../backends/expert-products.js";
import type { CardLink } from "../../backends/gpu/link.js";
import type { Kernels } from "../../backends/kernels.js";
import { bytesAt, Region, type Span } from "../../backends/memory.js";
import type { Demand, Heat } from "../../policy/heat.js";
import { stagingBytes } from "../../policy/placement/fill-cards.js";
import type { CardPool, ExpertLayout } from "../../policy/placement/layout.js";
import { HOST } from "../../policy/placement/layout.js";
import type { Residency } from "../../policy/residency.js";
import type { ExpertBank } from "./bank.js";
import { CardBank } from "./card-bank.js";
import type { ExpertDirectory } from "./directory.js";
import type { ExpertFetch } from "./fetch.js";
import type { BankUse, RamTier } from "./ram.js";

/** Small enough to find room in memory that the desktop has cut up, and large enough to make few buffers. */
const SLAB_BYTES = 1 << 30;

export interface VramPlan extends ExpertLayout {
  /** By card: from this many tokens, a prompt's expert is quicker to upload for one use than to compute on the CPU. */
  readonly uploadRows: readonly number[];
}

/** An expert that can be computed now, and where: on the host or on a card. */
export interface PlacedExpert extends ReadyExpert {
  readonly place: number;
}

/** One layer's experts, in whatever order they become ready. Each batch lists a place's experts together. */
export interface PlacedFetch {
  /** Those that the cards hold already. */
  readonly onCards: readonly PlacedExpert[];
  /** How many others there are. */
  readonly misses: number;
  /** The next few of the others, or none at the end. They stay in memory until the next call. */
  next(kernels: Kernels): Promise<readonly PlacedExpert[]>;
}

/** Experts on the cards, above those in RAM and on disk. */
export class VramTier {
  private readonly regions: Region[] = [];
  /** By pool and slot. */
  private readonly slots: Span[][] = [];
  /** By card: the staging slot, for experts that are uploaded for one use. */
  private readonly staging: Span[] = [];
  /** By bank, and then by card. */
  private readonly cardBanks: Map<number, CardBank>[];
  /** By the id that was given a slot in this pass: the id that lost it, or -1. */
  private readonly swaps = new Map<number, number>();

  constructor(
    private readonly banks: readonly ExpertBank[],
    private readonly plan: VramPlan,
    private readonly directory: ExpertDirectory,
    private readonly residency: Residency,
    private readonly links: readonly CardLink[],
    private readonly ram: RamTier,
    private readonly heat: Heat,
  ) {
    this.cardBanks = banks.map((): Map<number, CardBank> => new Map());
  }

  /** Reads the first residents, each of which passes through RAM and leaves no copy there. */
  async load(onLoaded: (bytes: number) => void): Promise<void> {
    const { plan, directory } = this;
    for (const pool of plan.pools) this.slots.push(this.allocateSlots(pool));
    this.links.forEach((_: CardLink, card: number): void => {
      const bytes = stagingBytes(plan.pools.filter((pool: CardPool): boolean => pool.card === card));
      if (bytes > 0) this.staging[card] = { region: this.allocate(new Region(bytes), card), offset: 0 };
    });
    const residents = [...directory.cardSlots.keys()].filter((id: number): boolean => directory.cardSlots[id] >= 0);
    for (const id of residents) directory.cardAddresses[id] = this.slotOf(id);
    for (const bank of this.banks) {
      for (const pool of new Set(directory.cardPools.subarray(bank.firstId, bank.firstId + bank.experts))) {
        if (pool >= 0) await this.loadBank(bank, pool);
      }
    }
    await this.ram.readEach(residents, onLoaded, (id: number): Promise<void> => this.upload(id, this.slotOf(id)));
  }

  /** The cards that may compute a bank's experts. */
  homesOf(bank: ExpertBank): ReadonlyMap<number, CardBank> {
    return this.cardBanks[bank.index];
  }

  /** Whether this card has all of a bank's experts, for good. */
  holdsAll(bank: ExpertBank, card: number): boolean {
    const homes = this.plan.homes[bank.index];
    const pool = this.plan.pools[this.directory.cardPools[bank.firstId]];
    return homes.length === 1 && pool?.card === card && pool.slots === pool.experts;
  }

  /**
   * As `RamTier.fetchExperts`. It also promotes some of the misses. With `mayUpload`, a miss that enough of a prompt's
   * tokens chose is handed on as one on a card.
   */
  fetchExperts(index: number, { bank, tokens }: BankUse, mayUpload: boolean): PlacedFetch {
    const { directory } = this;
    const demand = directory.demandOf(bank.index, tokens);
    const onCards: PlacedExpert[] = [];
    for (const expert of demand.experts) {
      const start = directory.cardAddresses[bank.firstId + expert];
      if (start) onCards.push({ expert, start, rows: demand.rows[expert], place: this.cardOf(bank.firstId + expert) });
    }
    if (this.links.length > 1) onCards.sort((a: PlacedExpert, b: PlacedExpert): number => a.place - b.place);
    const misses = this.ram.fetchExperts(index);
    for (const { promoted, evicted } of this.residency.promote(bank.index, demand)) {
      this.swaps.set(promoted, evicted);
      if (evicted >= 0) this.setAddress(evicted, undefined);
    }
    const next = this.batchesOf(bank, demand, misses, mayUpload && this.heat.inPrompt);
    return { onCards, misses: demand.experts.length - onCards.length, next };
  }

  /** Swaps take effect here, whenever their uploads end. */
  beginPass(): void {
    for (const { device } of this.links) device.join();
  }

  /** Must follow every pass, a failed one too. */
  endPass(): void {
    for (const id of this.swaps.keys()) if (!this.directory.cardAddresses[id]) this.residency.vacate(id);
    this.residency.endPass();
    this.swaps.clear();
  }

  /** Follows `endPass`, and waits for the experts that are still on their way down to RAM. */
  async settle(): Promise<void> {
    for (const link of this.links) if (link.expectsArrivals) await link.wait();
  }

  free(): void {
    for (const region of this.regions) region.free();
  }

  /** -1 for an expert without a home card. */
  private cardOf(id: number): number {
    return this.plan.pools[this.directory.cardPools[id]]?.card ?? -1;
  }

  private slotOf(id: number): Span {
    return this.slots[this.directory.cardPools[id]][this.directory.cardSlots[id]];
  }

  /** Changes the host's directory and the card's together. */
  private setAddress(id: number, address: Span | undefined): void {
    const [bank, card] = [this.banks[this.heat.bankOf[id]], this.cardOf(id)];
    this.directory.cardAddresses[id] = address;
    this.cardBanks[bank.index].get(card)?.setAddress(this.links[card], id - bank.firstId, address);
  }

  /** Hands on the misses from RAM. A promoted one is uploaded once the CPU has computed it. */
  private batchesOf(bank: ExpertBank, { rows }: Demand, misses: ExpertFetch, mayUpload: boolean): PlacedFetch["next"] {
    const { directory, plan } = this;
    const toUpload: number[] = [];
    const toPromote: number[] = [];
    let isFirst = misses.batch.length > 0;
    return async (kernels: Kernels): Promise<readonly PlacedExpert[]> => {
      for (const id of toPromote.splice(0)) await this.promote(id, misses);
      const batch: PlacedExpert[] = [];
      if (toUpload.length === 0) {
        if (!isFirst) await misses.next(kernels);
        isFirst = false;
        for (const id of misses.batch) {
          const expert = id - bank.firstId;
          if (mayUpload && rows[expert] >= plan.uploadRows[this.cardOf(id)]) {
            toUpload.push(id);
            continue;
          }
          batch.push({ expert, start: directory.ramAddress(id) as Span, rows: rows[expert], place: HOST });
          if (directory.cardSlots[id] >= 0) toPromote.push(id);
        }
      }
      // One at a time, so that what a card is asked to do together never depends on the order of the disk's reads.
      const id = toUpload.pop();
      if (id === undefined) return batch;
      const [expert, card] = [id - bank.firstId, this.cardOf(id)];
      if (directory.cardSlots[id] >= 0) await this.promote(id, misses);
      else await this.upload(id, this.staging[card]);
      this.links[card].device.join();
      return [
        { expert, start: directory.cardAddresses[id] ?? this.staging[card], rows: rows[expert], place: card },
        ...batch,
      ];
    };
  }

  /** An expert in RAM changes places with the one whose slot it was given. That one needs no read of the file. */
  private async promote(id: number, misses: ExpertFetch): Promise<void> {
    const [slot, evicted] = [this.slotOf(id), this.swaps.get(id) as number];
    const room = evicted >= 0 ? this.ram.expect(evicted) : undefined;
    if (room) {
      const bytes = bytesAt(room, packedExpertBytes(this.banks[this.heat.bankOf[evicted]]));
      const link = this.links[this.cardOf(id)];
      // One that was itself promoted in this pass may still be on the copy queue.
      if (this.swaps.has(evicted)) link.device.join();
      await link.retrieve(slot, bytes, (): void => this.ram.receive(evicted));
    }
    await this.upload(id, slot);
    this.setAddress(id, slot);
    misses.release(id);
  }

  private upload(id: number, to: Span): Promise<void> {
    const bytes = packedExpertBytes(this.banks[this.heat.bankOf[id]]);
    return this.links[this.cardOf(id)].stage(bytesAt(this.directory.ramAddress(id) as Span, bytes), to);
  }

  private allocateSlots({ card, slotBytes, slots }: CardPool): Span[] {
    const perSlab = Math.max(1, Math.floor(Math.min(SLAB_BYTES, this.links[card].device.maxRegionBytes) / slotBytes));
    const addresses: Span[] = [];
    while (addresses.length < slots) {
      const slab = new Region();
      for (let left = Math.min(perSlab, slots - addresses.length); left > 0; left--)
        addresses.push(slab.reserve(slotBytes));
      this.allocate(slab, card);
    }
    return addresses;
  }

  private async loadBank(bank: ExpertBank, pool: number): Promise<void> {
    const { card } = this.plan.pools[pool];
    const { cardAddresses, cardPools } = this.directory;
    const addresses = Array.from({ length: bank.experts }, (_: unknown, expert: number): Span | undefined =>
      cardPools[bank.firstId + expert] === pool ? cardAddresses[bank.firstId + expert] : undefined,
    );
    // Where nothing is ever swapped, the bank stays in a few slabs, and WebGPU makes a dispatch for each.
    const { slots, experts } = this.plan.pools[pool];
    const slabs = new Set((slots === experts ? addresses : this.slots[pool]).flatMap((slot) => slot?.region ?? []));
    const cardBank = new CardBank(bank, [...slabs]);
    this.allocate(cardBank.region, card);
    this.cardBanks[bank.index].set(card, cardBank);
    await cardBank.load(this.links[card], addresses);
  }

  private allocate(region: Region, card: number): Region {
    this.regions.push(region.allocate(this.links[card].device));
    return region;
  }
}
