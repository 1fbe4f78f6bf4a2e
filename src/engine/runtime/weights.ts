import type { Backend } from "../../backends/backend.js";
import type { CardLink, Remote } from "../../backends/gpu/link.js";
import { Region } from "../../backends/memory.js";
import { Ops } from "../../backends/ops.js";
import type { Run } from "../../layers/layer.js";
import { sum } from "../../numbers.js";
import type { Outputs } from "../../pass/network.js";
import { Places } from "../../pass/places.js";
import type { Heat } from "../../policy/heat.js";
import { Residency } from "../../policy/residency.js";
import type { Disk } from "../../store/disk.js";
import { type ExpertBank, expertStoredBytes } from "../../store/experts/bank.js";
import { type ExpertCounts, Tiers } from "../../store/experts/ram.js";
import { VramTier } from "../../store/experts/vram.js";
import type { Blueprint } from "../planning/blueprint.js";
import type { Profiler } from "./profiler.js";
import { TIERS, type TierReport } from "./types.js";

/** What outlasts one arrangement of the weights. */
export interface Machinery {
  readonly cpu: Backend;
  readonly disk: Disk;
  readonly heat: Heat;
  readonly counts: ExpertCounts;
}

/** A model's weights in their tiers, as one blueprint arranges them, with the scratch memory to run them. */
export class LoadedWeights {
  readonly ram: Tiers;
  private readonly vram?: VramTier;
  private readonly residency?: Residency;
  private readonly arena: Region;

  /** `links` are those that the blueprint counts on. */
  constructor(
    readonly blueprint: Blueprint,
    readonly links: readonly CardLink[],
    private readonly machinery: Machinery,
  ) {
    const { cpu, disk, heat, counts } = machinery;
    const { banks } = blueprint.model.parts;
    const plan = blueprint.cards?.plan;
    const residency = plan && new Residency(plan.workload, plan.vram);
    const isOnCard = residency && ((id: number): boolean => residency.slots[id] >= 0);
    this.residency = residency;
    this.ram = new Tiers(banks, blueprint.cache, cpu, disk, heat, counts, isOnCard);
    this.vram = plan && residency && new VramTier(banks, plan.vram, residency, links, this.ram);
    this.arena = new Region(blueprint.needs.arenaBytes(blueprint.memory.chunk));
  }

  async load(progress?: (doneBytes: number, totalBytes: number) => void): Promise<void> {
    const { blueprint, ram, links } = this;
    const { cpu, disk } = this.machinery;
    const { model, memory, cache, needs } = blueprint;
    const allFit = memory.residentShare === 1;
    const totalBytes =
      memory.trunkBytesPerToken + (allFit ? memory.expertBytes : this.expertBytesIn("vram", this.homes()));
    let doneBytes = 0;
    const onLoaded = (bytes: number): void => {
      doneBytes += bytes;
      progress?.(doneBytes, totalBytes);
    };
    for (const [card, link] of links.entries())
      if (blueprint.gpu.cards[card].usedBytes > 0) link.allocateArena(this.arena.bytes);
    await model.parts.trunk.load(cpu, links, disk, onLoaded);
    await this.vram?.load(onLoaded);
    for (const link of links) await link.finish();
    if (allFit) await ram.loadAll(onLoaded);
    else ram.warm();
    ram.tables.open(model.network.parts.embeddings.locate(0).file);
    if (cache.holdsOptional && needs.embeddings) ram.tables.hold(needs.embeddings, cpu);
    this.arena.allocate(cpu);
    // With memory to spare, the first prompt need not stall on page faults.
    if (allFit) this.arena.views.bytes.fill(0);
  }

  /** Returns false if the pass was cancelled. */
  async forward(
    tokens: Int32Array,
    runs: readonly Run[],
    outputs: Outputs,
    cancelled: () => boolean,
    profiler?: Profiler,
  ): Promise<boolean> {
    const { ram, vram, blueprint } = this;
    const { planes } = blueprint.arithmetic;
    const { kernels } = this.machinery.cpu;
    const store = vram ?? ram;
    const places = new Places(
      { store: profiler?.watchStore(store) ?? store, tokens, runs },
      new Ops(profiler?.watchKernels(kernels) ?? kernels, this.arena, planes),
      this.links.map((link: CardLink): Remote => link.forPass(planes)),
    );
    let finished = false;
    ram.beginPass();
    try {
      vram?.beginPass();
      const result = await blueprint.model.network.forward(places, outputs, cancelled);
      places.flush();
      finished = result;
      return finished;
    } finally {
      ram.endPass(tokens.length);
      vram?.endPass(tokens.length);
      if (!finished) await ram.settle();
    }
  }

  report(): TierReport {
    const { model, memory, gpu } = this.blueprint;
    const { totalBytes, budgetBytes, expertBytes, expertCacheBytes, transitBytes } = memory;
    const homes = this.homes();
    const ramBytes = totalBytes - expertCacheBytes - transitBytes + this.expertBytesIn("ram", homes);
    const cards = gpu.cards.slice(0, this.links.length);
    return {
      memory: [
        { tier: "disk", name: "Disk", usedBytes: this.expertBytesIn("disk", homes), capacityBytes: expertBytes },
        { tier: "ram", name: "RAM", usedBytes: ramBytes, capacityBytes: budgetBytes },
        ...cards.map(({ name, usedBytes, budgetBytes }) => ({
          tier: "vram" as const,
          name,
          usedBytes,
          capacityBytes: budgetBytes,
        })),
      ],
      layers: model.parts.banks.map(({ layer }: ExpertBank): number => layer),
      homes: Uint8Array.from(homes.flat()),
      heat: this.machinery.heat.save(),
    };
  }

  /** The cards must be closed first, and no read may be under way, since either could still write to this memory. */
  free(): void {
    this.ram.free();
    this.vram?.free();
    this.blueprint.model.parts.trunk.free();
    this.arena.free();
  }

  /** By bank and expert: an index into `TIERS`. */
  private homes(): number[][] {
    return this.blueprint.model.parts.banks.map((bank: ExpertBank): number[] => this.homesOf(bank));
  }

  private homesOf(bank: ExpertBank): number[] {
    return Array.from({ length: bank.experts }, (_: unknown, expert: number): number => {
      const isOnCard = (this.residency?.slots[bank.index * bank.experts + expert] ?? -1) >= 0;
      return TIERS.indexOf(isOnCard ? "vram" : this.ram.has(bank, expert) ? "ram" : "disk");
    });
  }

  private expertBytesIn(tier: (typeof TIERS)[number], homes: readonly number[][]): number {
    const count = (bank: ExpertBank): number => homes[bank.index].filter((home) => TIERS[home] === tier).length;
    return sum(
      this.blueprint.model.parts.banks.map((bank: ExpertBank): number => count(bank) * expertStoredBytes(bank)),
    );
  }
}
