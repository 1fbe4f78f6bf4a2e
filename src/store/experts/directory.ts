import type { ExpertTable } from "../../backends/expert-operands.js";
import type { Allocator, Span } from "../../backends/memory.js";
import { Region } from "../../backends/memory.js";
import { Tensor } from "../../backends/tensor.js";
import { sum } from "../../numbers.js";
import type { BankIds, Demand } from "../../policy/heat.js";
import type { CardSlots } from "../../policy/residency.js";

export const TIERS = ["disk", "ram", "vram"] as const;
export type Tier = (typeof TIERS)[number];

/**
 * Where every expert is, by id. The tiers write it, and kernels read each bank's part of it as an `ExpertTable`. An
 * expert that has a slot but no address is still on its way there.
 */
export class ExpertDirectory implements CardSlots {
  /** The slot within the bank's pool in RAM, or -1. */
  readonly ramSlots: Int32Array;
  readonly cardPools: Int32Array;
  readonly cardSlots: Int32Array;
  readonly cardAddresses: (Span | undefined)[];
  /** By bank. */
  readonly tables: readonly ExpertTable[];
  private readonly ramAddresses: (Span | undefined)[];
  private readonly memory = new Region();
  /** Views of what native kernels read and write: every address, and each bank's routing. */
  private nativeAddresses: Float64Array = new Float64Array(0);
  private routing: { chosen: Int32Array; rows: Int32Array }[] = [];

  /** It takes memory that kernels can read only once it is allocated. */
  constructor(banks: readonly BankIds[]) {
    const count = sum(banks.map(({ experts }: BankIds): number => experts));
    this.ramSlots = new Int32Array(count).fill(-1);
    this.cardPools = new Int32Array(count).fill(-1);
    this.cardSlots = new Int32Array(count).fill(-1);
    this.ramAddresses = new Array(count).fill(undefined);
    this.cardAddresses = new Array(count).fill(undefined);
    const row = (cols: number): Tensor => Tensor.at(this.memory.reserve(4 * cols), 1, cols);
    const addresses = row(2 * count);
    this.tables = banks.map(
      ({ firstId, experts }: BankIds): ExpertTable => ({
        locate: (expert: number): Span | undefined => this.ramAddresses[firstId + expert],
        addresses: addresses.sliceColumns(2 * firstId, 2 * experts),
        chosen: row(experts + 1),
        rows: row(experts),
        starts: row(experts),
      }),
    );
  }

  allocate(allocator: Allocator): this {
    this.nativeAddresses = new Float64Array(
      this.memory.allocate(allocator).views.bytes.buffer,
      0,
      this.ramSlots.length,
    );
    this.routing = this.tables.map(({ chosen, rows }) => ({ chosen: chosen.indices(), rows: rows.indices() }));
    return this;
  }

  /** The fastest tier in which an expert has a slot. */
  tierOf(id: number): Tier {
    return this.cardSlots[id] >= 0 ? "vram" : this.ramSlots[id] >= 0 ? "ram" : "disk";
  }

  /** Where an expert lies in RAM, packed and ready. */
  ramAddress(id: number): Span | undefined {
    return this.ramAddresses[id];
  }

  setRamAddress(id: number, address: Span | undefined): void {
    this.ramAddresses[id] = address;
    this.nativeAddresses[id] = address ? address.region.base + address.offset : 0;
  }

  /** Notes a card's choices as `findExperts` would, for the heat alone. Gives the number of experts among them. */
  noteChoices(bank: number, experts: Int32Array): number {
    const { chosen, rows } = this.routing[bank];
    for (let i = 1; i <= chosen[0]; i++) rows[chosen[i]] = 0;
    let count = 0;
    for (let i = 0; i < experts.length; i++) if (rows[experts[i]]++ === 0) chosen[++count] = experts[i];
    chosen[0] = count;
    return count;
  }

  /** What `findExperts` last noted for a bank, whose router saw this many tokens. */
  demandOf(bank: number, tokens: number): Demand {
    const { chosen, rows } = this.routing[bank];
    return { experts: chosen.subarray(1, 1 + chosen[0]), rows, tokens };
  }

  free(): void {
    this.memory.free();
  }
}
