import type { Backend } from "../../backends/backend.js";
import type { CardLink } from "../../backends/gpu/link.js";
import { Region } from "../../backends/memory.js";
import { sum } from "../../numbers.js";
import { PassCompiler } from "../../pass/compiler.js";
import type { HeadGroup, LogitsReceiver, ScreenCounts, Timer } from "../../pass/head.js";
import { deliverLogits, ScreenedHead, screenFor } from "../../pass/head.js";
import type { PassContext } from "../../pass/recording.js";
import { fromShortlist, takesShortlist, withAllLogits } from "../../pass/shortlist.js";
import { MOST_DRAFTS } from "../../policy/draft-length.js";
import type { Heat } from "../../policy/heat.js";
import { HOST } from "../../policy/placement/layout.js";
import { Residency } from "../../policy/residency.js";
import type { Disk } from "../../store/disk.js";
import { type ExpertBank, expertStoredBytes } from "../../store/experts/bank.js";
import type { Tier } from "../../store/experts/directory.js";
import { ExpertDirectory, TIERS } from "../../store/experts/directory.js";
import type { ExpertCounts } from "../../store/experts/ram.js";
import { RamTier } from "../../store/experts/ram.js";
import { VramTier } from "../../store/experts/vram.js";
import { TableReader } from "../../store/tables.js";
import type { Blueprint } from "../planning/blueprint.js";
import { plannedDrafts } from "../planning/options.js";
import { Lender } from "./lender.js";
import { type HeadContext, Predictor } from "./predictor.js";
import type { Profiler } from "./profiler.js";
import type { PassLayout, WantedRow } from "./segments.js";
import type { LiveSequence } from "./sequence.js";
import type { Speculation, TierReport } from "./types.js";

/** What outlasts one arrangement of the weights. */
export interface Machinery {
  readonly cpu: Backend;
  readonly disk: Disk;
  readonly heat: Heat;
  readonly counts: ExpertCounts;
  readonly screenCounts: ScreenCounts;
}

const untimed: Timer = (_, work) => work();

/** A model's weights in their tiers, as one blueprint arranges them, with the scratch memory to run them. */
export class LoadedWeights {
  readonly ram: RamTier;
  readonly tables = new TableReader();
  readonly speculation: Speculation;
  readonly predictor?: Predictor;
  private readonly vram?: VramTier;
  /** Only where the cache has a use for more memory. */
  readonly lender?: Lender;
  private screened?: ScreenedHead;
  private readonly directory: ExpertDirectory;
  private readonly arena: Region;
  private readonly inputBlock: Region;
  private readonly compiler: PassCompiler;

  /** `links` are those that the blueprint counts on. */
  constructor(
    readonly blueprint: Blueprint,
    readonly links: readonly CardLink[],
    private readonly machinery: Machinery,
  ) {
    const { cpu, disk, heat, counts } = machinery;
    const { model, memory, needs, arithmetic } = blueprint;
    const { banks, state } = model.parts;
    const plan = blueprint.cards?.plan;
    const directory = new ExpertDirectory(banks).allocate(cpu);
    this.directory = directory;
    this.ram = new RamTier(banks, blueprint.cache, directory, cpu, disk, heat, counts);
    if (plan) {
      const residency = new Residency(plan.workload.banks, plan.vram, heat, directory);
      this.vram = new VramTier(banks, plan.vram, directory, residency, links, this.ram, heat);
    }
    this.arena = new Region(needs.arenaBytes(memory.chunk));
    this.inputBlock = new Region(needs.inputBytes(memory.chunk));
    const { lendsMemory, readsAhead } = blueprint.cache;
    // The baseline's memory is not given back when it is freed, and with cards their copies touch the host's.
    if (lendsMemory && cpu.name !== "baseline" && links.length === 0)
      this.lender = new Lender(blueprint, this.arena, this.ram);
    const arenas = [this.arena, ...links.map(({ arena }: CardLink): Region => arena)];
    const passMemory = {
      planes: arithmetic.planes,
      arenas,
      inputBlock: this.inputBlock,
      directory,
      homes: this.vram,
      maxRegionBytes: links.map(({ device }: CardLink): number => device.maxRegionBytes),
      readsAhead,
    };
    const size = { context: memory.context, valueBytes: arithmetic.valueBytes };
    this.compiler = new PassCompiler(model.network, state, size, passMemory, cpu);
    this.predictor = blueprint.holdsHead ? new Predictor(blueprint, links, cpu, disk) : undefined;
    let mostRows = 1;
    while (needs.chunkToVerify(mostRows + 1) <= memory.chunk) mostRows++;
    const { draft } = blueprint;
    const mostDrafts = Math.min(draft === "auto" ? MOST_DRAFTS : plannedDrafts(draft), state.mostDrafts, mostRows - 1);
    this.speculation = { draft, mostDrafts, mostRows, hasHead: blueprint.holdsHead };
  }

  async load(progress?: (doneBytes: number, totalBytes: number) => void): Promise<void> {
    const { blueprint, ram, links } = this;
    const { cpu, disk } = this.machinery;
    const { model, memory, cache, needs } = blueprint;
    const allFit = memory.residentShare === 1;
    const totalBytes = memory.trunkBytesPerToken + (allFit ? memory.expertBytes : this.expertBytesIn("vram"));
    let doneBytes = 0;
    const onLoaded = (bytes: number): void => {
      doneBytes += bytes;
      progress?.(doneBytes, totalBytes);
    };
    for (const [card, link] of links.entries())
      if (blueprint.gpu.cards[card].usedBytes > 0) link.allocateArena(this.arena.bytes);
    await model.parts.trunk.load(cpu, links, disk, onLoaded);
    await this.predictor?.load(() => onLoaded(0));
    await this.vram?.load(onLoaded);
    for (const link of links) await link.finish();
    if (allFit) await ram.loadAll(onLoaded);
    else ram.warm();
    this.lender?.balance();
    const { embeddings } = model.network.parts;
    if (cache.holdsOptional && needs.embeddings) this.tables.hold(embeddings, needs.embeddings, cpu);
    for (const region of [this.arena, this.inputBlock]) {
      region.allocate(cpu);
      // With memory to spare, the first prompt need not stall on page faults.
      if (allFit) region.views.bytes.fill(0);
    }
    const screen = cache.holdsScreen ? screenFor(model.network.parts.head.matrices) : undefined;
    this.screened = screen && new ScreenedHead(screen, cpu, this.machinery.screenCounts);
    // Recorded now, so that the first answer's first token does not wait for it.
    const results = { hidden: this.predictor?.wish, shortlists: this.shortlistsFor([{ topK: { k: 1 } }]) };
    this.compiler.programFor([{ firstRow: 0, rows: 1 }], [0], results);
  }

  /** Runs a pass, delivers its logits, and commits the drafts that were accepted. Gives false if it was cancelled. */
  async forward(layout: PassLayout, cancelled: () => boolean, profiler?: Profiler): Promise<boolean> {
    const { ram, vram, compiler, predictor } = this;
    const { runs, rows } = layout;
    const wanted = layout.wanted.map(({ row }: WantedRow): number => row);
    const hidden = predictor?.readsAnyOf(layout) ? predictor.wish : undefined;
    const results = { hidden, shortlists: this.shortlistsFor(layout.wanted) };
    const pass = compiler[rows.prefill === 0 ? "replayed" : "eager"](runs, wanted, results);
    const shared = this.contextFor(profiler);
    const deliver = (group: HeadGroup): void => shared.deliver(group, layout.wanted);
    const context: PassContext = { ...shared, ram, vram, cancelled, deliver };
    if (!(await pass.run(layout, rows, context))) return false;
    if (pass.lastGroup) await shared.deliverLast(pass.lastGroup, layout.wanted);
    await predictor?.follow(layout, pass.hidden, shared);
    await pass.commit(layout, layout.accepted, context);
    return true;
  }

  async predict(
    sequence: LiveSequence,
    next: number,
    count: number,
    onLogits?: (logits: Float32Array) => void,
    profiler?: Profiler,
  ): Promise<number[]> {
    return this.predictor?.predict(sequence, next, count, this.contextFor(profiler), onLogits) ?? [];
  }

  finishLoading(): void {
    this.screened?.finishBuilding();
  }

  report(): TierReport {
    const { model, memory, gpu } = this.blueprint;
    const { totalBytes, budgetBytes, expertBytes, expertCacheBytes, transitBytes } = memory;
    const ramBytes = totalBytes - expertCacheBytes - transitBytes - this.ram.borrowedBytes + this.expertBytesIn("ram");
    const cards = gpu.cards.slice(0, this.links.length);
    return {
      memory: [
        { tier: "disk", name: "Disk", usedBytes: this.expertBytesIn("disk"), capacityBytes: expertBytes },
        { tier: "ram", name: "RAM", usedBytes: ramBytes, capacityBytes: budgetBytes },
        ...cards.map(({ name, usedBytes, budgetBytes }) => ({
          tier: "vram" as const,
          name,
          usedBytes,
          capacityBytes: budgetBytes,
        })),
      ],
      lentBytes: this.ram.borrowedBytes,
      layers: model.parts.banks.map(({ layer }: ExpertBank): number => layer),
      homes: Uint8Array.from(this.directory.ramSlots, (_, id: number): number =>
        TIERS.indexOf(this.directory.tierOf(id)),
      ),
      heat: this.machinery.heat.save(),
    };
  }

  /** The cards must be closed first, and no read may be under way, since either could still write to this memory. */
  free(): void {
    this.ram.free();
    this.vram?.free();
    this.screened?.free();
    this.predictor?.free();
    this.blueprint.model.parts.trunk.free();
    for (const owner of [this.arena, this.inputBlock, this.directory]) owner.free();
    this.tables.close();
  }

  private shortlistsFor(receivers: readonly Pick<LogitsReceiver, "topK">[]): boolean {
    return this.blueprint.model.network.parts.head.site.place !== HOST && receivers.every(takesShortlist);
  }

  private contextFor(profiler?: Profiler): HeadContext {
    const { cpu } = this.machinery;
    const { kernels } = profiler ?? cpu;
    const deliver = (group: HeadGroup, wanted: readonly LogitsReceiver[]): void => {
      const receivers = wanted.slice(group.first, group.first + group.logits.rows);
      deliverLogits(group, receivers, cpu.kernels, this.screened, profiler?.time ?? untimed);
    };
    const deliverLast = async (group: HeadGroup, wanted: readonly LogitsReceiver[]): Promise<void> => {
      const time = profiler?.time ?? untimed;
      const listed = group.shortlist && time("sampling", () => fromShortlist(group, wanted, cpu.kernels));
      deliver(listed ?? (group.shortlist ? await withAllLogits(group, this.links) : group), wanted);
    };
    return { kernels, cards: this.links, tables: this.tables, phaseMs: profiler?.phaseMs, deliver, deliverLast };
  }

  private expertBytesIn(tier: Tier): number {
    const bytesOf = (bank: ExpertBank): number => {
      let count = 0;
      for (let id = bank.firstId; id < bank.firstId + bank.experts; id++)
        count += Number(this.directory.tierOf(id) === tier);
      return count * expertStoredBytes(bank);
    };
    return sum(this.blueprint.model.parts.banks.map(bytesOf));
  }
}
