import type { ExpertFormat } from "../../backends/expert-operands.js";
import { packedExpertBytes } from "../../backends/expert-operands.js";
import type { ReadyExpert } from "../../backends/expert-products.js";
import type { CardLink } from "../../backends/gpu/link.js";
import type { Kernels } from "../../backends/kernels.js";
import { bytesAt, Region, type Span } from "../../backends/memory.js";
import { Tensor } from "../../backends/tensor.js";
import type { Demand, Heat } from "../../policy/heat.js";
import { stagingBytes } from "../../policy/placement/fill-cards.js";
import type { CardPool, ExpertLayout } from "../../policy/placement/layout.js";
import { HOST } from "../../policy/placement/layout.js";
import type { Residency } from "../../policy/residency.js";
import type { ExpertBank } from "./bank.js";
import { commonTensors } from "./bank.js";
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
  /** By bank and card: its format, with that card's copies of the codebooks and biases. */
  private readonly formats: ExpertFormat[][];
  /** Ids that were given a slot in this pass, and ids that lost theirs. */
  private readonly promoted: number[] = [];
  private readonly evicted: number[] = [];

  constructor(
    private readonly banks: readonly ExpertBank[],
    private readonly plan: VramPlan,
    private readonly directory: ExpertDirectory,
    private readonly residency: Residency,
    private readonly links: readonly CardLink[],
    private readonly ram: RamTier,
    private readonly heat: Heat,
  ) {
    this.formats = banks.map((): ExpertFormat[] => []);
  }

  /** Reads the first residents, each of which passes through RAM and leaves no copy there. */
  async load(onLoaded: (bytes: number) => void): Promise<void> {
    const { plan, directory } = this;
    for (const pool of plan.pools) this.slots.push(this.allocateSlots(pool));
    this.links.forEach((_: CardLink, card: number): void => {
      const bytes = stagingBytes(plan.pools.filter((pool: CardPool): boolean => pool.card === card));
      if (bytes > 0) this.staging[card] = { region: this.allocate(new Region(bytes), card), offset: 0 };
    });
    for (const bank of this.banks) {
      for (const pool of new Set(directory.cardPools.subarray(bank.firstId, bank.firstId + bank.experts))) {
        if (pool >= 0) await this.copyFormat(bank, plan.pools[pool].card);
      }
    }
    const residents = [...directory.cardSlots.keys()].filter((id: number): boolean => directory.cardSlots[id] >= 0);
    await this.ram.readEach(residents, onLoaded, (id: number): Promise<void> => this.uploadResident(id));
  }

  /** The cards that may compute a bank's experts, each with the bank's format there. */
  formatsOf(bank: ExpertBank): Map<number, ExpertFormat> {
    return new Map(this.formats[bank.index].flatMap((format: ExpertFormat, card: number) => [[card, format] as const]));
  }

  /** Whether this card has all of a bank's experts, for good. */
  holdsAll(bank: ExpertBank, card: number): boolean {
    const homes = this.plan.homes[bank.index];
    const pool = this.plan.pools[this.directory.cardPools[bank.firstId]];
    return homes.length === 1 && pool?.card === card && pool.slots === pool.experts;
  }

  /** As `RamTier.fetchExperts`. It also promotes some of the misses. */
  fetchExperts(index: number, { bank, tokens }: BankUse): PlacedFetch {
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
      this.promoted.push(promoted);
      if (evicted < 0) continue;
      directory.cardAddresses[evicted] = undefined;
      this.evicted.push(evicted);
    }
    return { onCards, next: this.batchesOf(bank, demand, misses) };
  }

  /** Swaps take effect here, whenever their uploads end. */
  beginPass(): void {
    for (const { device } of this.links) device.join();
  }

  /** Must follow every pass, a failed one too. */
  endPass(): void {
    for (const id of this.promoted.splice(0)) if (!this.directory.cardAddresses[id]) this.residency.vacate(id);
    this.residency.endPass();
    for (const id of this.evicted.splice(0)) this.ram.prefetch(id);
  }

  free(): void {
    for (const region of this.regions) region.free();
  }

  /** -1 for an expert without a home card. */
  private cardOf(id: number): number {
    return this.plan.pools[this.directory.cardPools[id]]?.card ?? -1;
  }

  /** Hands on the misses from RAM. Promoted ones are uploaded as they pass, and so are those with enough tokens. */
  private batchesOf(bank: ExpertBank, { rows }: Demand, misses: ExpertFetch): PlacedFetch["next"] {
    const { directory, plan } = this;
    const toUpload: number[] = [];
    let isFirst = misses.batch.length > 0;
    return async (kernels: Kernels): Promise<readonly PlacedExpert[]> => {
      const batch: PlacedExpert[] = [];
      if (toUpload.length === 0) {
        if (!isFirst) await misses.next(kernels);
        isFirst = false;
        for (const id of misses.batch) {
          const expert = id - bank.firstId;
          if (directory.cardSlots[id] >= 0) await this.uploadResident(id);
          if (this.heat.inPrompt && rows[expert] >= plan.uploadRows[this.cardOf(id)]) toUpload.push(id);
          else batch.push({ expert, start: directory.ramAddress(id) as Span, rows: rows[expert], place: HOST });
        }
      }
      // One at a time, so that what a card is asked to do together never depends on the order of the disk's reads.
      const id = toUpload.pop();
      if (id === undefined) return batch;
      const expert = id - bank.firstId;
      return [{ expert, start: await this.uploadForOneUse(id), rows: rows[expert], place: this.cardOf(id) }, ...batch];
    };
  }

  private async uploadForOneUse(id: number): Promise<Span> {
    const card = this.cardOf(id);
    const resident = this.directory.cardAddresses[id];
    if (!resident) await this.upload(id, this.staging[card]);
    this.links[card].device.join();
    return resident ?? this.staging[card];
  }

  private uploadResident(id: number): Promise<void> {
    const { cardPools, cardSlots, cardAddresses } = this.directory;
    const address = this.slots[cardPools[id]][cardSlots[id]];
    cardAddresses[id] = address;
    return this.upload(id, address);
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

  private async copyFormat(bank: ExpertBank, card: number): Promise<void> {
    const region = new Region();
    const copies = new Map(
      commonTensors(bank).map((x) => [x, Tensor.at(region.reserve(x.rows * x.cols * 4), x.rows, x.cols)]),
    );
    if (copies.size > 0) this.allocate(region, card);
    for (const [x, copy] of copies) await this.links[card].stage(bytesAt(x, x.rows * x.cols * 4), copy);
    this.formats[bank.index][card] = {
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
