import { DeviceFailure } from "../../backends/gpu/device.js";
import type { CardLink } from "../../backends/gpu/link.js";
import { formatBytes, TierwiseError } from "../../errors.js";
import type { Checkpoint } from "../../formats/checkpoint.js";
import { weightFiles } from "../../formats/identity.js";
import { NO_TOWER, type PictureSpan, spansWithin } from "../../formats/pictures/views.js";
import { sum } from "../../numbers.js";
import { noScreenCounts } from "../../pass/head.js";
import { SequenceState } from "../../pass/state.js";
import { memoryLimits } from "../../platform/memory.js";
import type { MemoryPlan } from "../../policy/plan.js";
import { Disk } from "../../store/disk.js";
import { noExpertCounts } from "../../store/experts/ram.js";
import type { SavedHeat } from "../../store/experts/saved-heat.js";
import { type Blueprint, backendName } from "../planning/blueprint.js";
import { noGpu } from "../planning/card-report.js";
import type { ModelFacts } from "../planning/facts.js";
import type { OpenCards } from "../planning/open-cards.js";
import type { RuntimeOptions } from "../planning/options.js";
import { CardState } from "./card-state.js";
import { Profiler } from "./profiler.js";
import { CardRecovery } from "./recovery.js";
import { keptTokens, layOut } from "./segments.js";
import { LiveSequence } from "./sequence.js";
import type { Counters, LoadObserver, Profile, Runtime, Segment, Sequence, Speculation, TierReport } from "./types.js";
import { Vision } from "./vision.js";
import { LoadedWeights, type Machinery } from "./weights.js";

/** When other programs leave the system less than this, the expert cache gives up memory rather than be paged out. */
const LOW_MEMORY_BYTES = 128 << 20;
const MEMORY_CHECK_MS = 3000;

const never = (): boolean => false;

/** A model with its weights in their tiers, its sequences, and the threads that run it. */
export class LoadedModel implements Runtime {
  readonly facts: ModelFacts;
  readonly threads: number;
  readonly precision: Runtime["precision"];
  readonly sight: Runtime["sight"];
  private readonly vision?: Vision;
  private readonly machinery: Machinery;
  /** Every card that was used, even after a failure. */
  private readonly links: readonly CardLink[];
  private readonly sequences = new Set<LiveSequence>();
  private weights: LoadedWeights;
  /** Only for a model that was loaded with cards. */
  private readonly recovery?: CardRecovery;
  private profiler?: Profiler;
  private passes = 0;
  private memoryCheckedAt = performance.now();
  private closed = false;

  constructor(
    private readonly checkpoint: Checkpoint,
    blueprint: Blueprint,
    private readonly cards: OpenCards,
    private readonly heat: SavedHeat,
    { directIo }: RuntimeOptions,
    private readonly observer: LoadObserver,
  ) {
    const { facts, choice, threads, fastThreads, precision, memory } = blueprint;
    this.facts = facts;
    this.threads = threads;
    this.precision = precision;
    const cpu = choice.start(threads, fastThreads);
    // A model that fits goes through the page cache, which makes the next start quick.
    const bypassCache = directIo === "on" || (directIo !== "off" && memory.residentShare < 1);
    const disk = new Disk(cpu.openReader(), bypassCache, (message: string): void => observer.notice?.(message));
    this.machinery = { cpu, disk, heat: heat.heat, counts: noExpertCounts(), screenCounts: noScreenCounts() };
    this.links = [...cards.links];
    this.weights = new LoadedWeights(blueprint, this.links, this.machinery);
    const { vision: tower = NO_TOWER, arithmetic } = blueprint;
    if (tower.kind === "none") {
      this.sight = tower;
    } else {
      this.vision = new Vision(tower, {
        cpu,
        arithmetic,
        hidden: facts.hidden,
        openDisk: (): Disk => new Disk(cpu.openReader(), disk.bypassCache, (): void => {}),
        lend: (idleBytes: number): void => this.weights.lender?.setOtherIdle(idleBytes),
      });
      this.sight = this.vision.sight;
    }
    if (this.links.length === 0) return;
    this.recovery = new CardRecovery({
      sequences: this.sequences,
      pictureTokens: tower.kind === "none" ? 0 : tower.mostTokens,
      pass: (segments, cancelled) => this.pass(segments, cancelled),
      reloadOnCpu: (failure) => this.reloadOnCpu(failure),
    });
  }

  get plan(): MemoryPlan {
    return this.weights.blueprint.memory;
  }

  get gpu(): Runtime["gpu"] {
    return this.weights.blueprint.gpu;
  }

  get backend(): string {
    return backendName(this.weights.blueprint);
  }

  get trunk(): Runtime["trunk"] {
    return this.weights.blueprint.model.parts.trunk.form;
  }

  get directIo(): boolean {
    return this.machinery.disk.bypassCache;
  }

  get speculation(): Speculation {
    return this.weights.speculation;
  }

  async load(): Promise<void> {
    // Both readers open their files now, so that the model keeps working if they are moved or deleted.
    const files = weightFiles(this.checkpoint);
    this.machinery.disk.open(files);
    for (const file of files) this.weights.tables.open(file);
    await this.guard((): Promise<void> => this.weights.load(this.observer.progress));
    if (this.vision) this.weights.lender?.setOtherIdle(this.vision.plannedBytes);
  }

  async encodePictures(spans: readonly PictureSpan[], pause: () => Promise<void>): Promise<void> {
    if (!this.vision) throw new RangeError("This model has no vision tower.");
    await this.vision.encode(spans, pause);
  }

  createSequence(): Sequence {
    const { blueprint, links } = this.weights;
    const { cpu } = this.machinery;
    const { context } = this.plan;
    const layout = blueprint.model.parts.state;
    const state = new SequenceState(layout, { context, valueBytes: blueprint.arithmetic.valueBytes });
    const sequence = new LiveSequence(state, context, cpu, {
      extend: (longer: LiveSequence, position: number): void => this.weights.lender?.extend(longer, position),
      guard: (work: () => Promise<void>): Promise<unknown> => this.guard(work),
      release: (freed: LiveSequence): void => {
        this.sequences.delete(freed);
        this.weights.predictor?.forget(freed);
      },
    });
    if (links.length > 0) sequence.onCards = new CardState(state, layout, links, cpu);
    this.sequences.add(sequence);
    return sequence;
  }

  forward(segments: readonly Segment[], cancelled: () => boolean = never): Promise<boolean> {
    return this.recovery ? this.recovery.forward(segments, cancelled) : this.pass(segments, cancelled);
  }

  async predict(
    state: Sequence,
    next: number,
    count: number,
    onLogits?: (logits: Float32Array) => void,
  ): Promise<number[]> {
    let drafts: number[] = [];
    await this.guard(async (): Promise<void> => {
      drafts = await this.weights.predict(state as LiveSequence, next, count, onLogits, this.profiler);
    });
    return drafts;
  }

  finishLoading(): void {
    this.weights.finishLoading();
  }

  counters(): Counters {
    const { savedBytes, ...screenCounts } = this.machinery.screenCounts;
    const { counts, disk } = this.machinery;
    const headBytes = this.weights.predictor?.weightBytes ?? 0;
    const total = (count: (link: CardLink) => number): number => sum(this.links.map(count));
    const swapBytes = total(({ stagedBytes }): number => stagedBytes);
    return {
      ...screenCounts,
      encodedViews: this.vision?.encodedViews ?? 0,
      expertHits: counts.expertHits,
      expertMisses: counts.expertMisses,
      vramHits: counts.vramHits,
      usefulGuessBytes: counts.usefulGuessBytes,
      wastedGuessBytes: counts.wastedGuessBytes,
      diskBytes: disk.bytesRead,
      weightBytes: counts.expertBytes + this.passes * this.plan.trunkBytesPerToken + headBytes - savedBytes,
      gpuDispatches: total(({ device }): number => device.counters.dispatches),
      gpuWaits: total(({ device }): number => device.counters.waits),
      busBytes:
        total(({ device }): number => device.counters.uploadedBytes + device.counters.downloadedBytes) - swapBytes,
      swapBytes,
    };
  }

  tiers(): TierReport {
    return this.weights.report();
  }

  async profile(work: () => Promise<void>): Promise<Profile> {
    const profiler = new Profiler(this.machinery.cpu.kernels);
    const diskMs = (): number =>
      this.machinery.counts.waitingMs + this.machinery.disk.startingMs + this.weights.tables.waitingMs;
    const gpuMs = (): number => sum(this.links.map(({ waitingMs }: CardLink): number => waitingMs));
    const before = { total: performance.now(), disk: diskMs(), gpu: gpuMs() };
    this.profiler = profiler;
    try {
      await work();
    } finally {
      this.profiler = undefined;
    }
    return profiler.finish(performance.now() - before.total, diskMs() - before.disk, gpuMs() - before.gpu);
  }

  saveHeat(): void {
    if (this.passes > 0) this.heat.save();
  }

  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    this.saveHeat();
    this.weights.ram.stopWarming();
    await this.machinery.disk.close();
    await this.cards.close();
    for (const sequence of this.sequences) sequence.free();
    this.vision?.free();
    this.weights.free();
    this.machinery.cpu.close();
  }

  private async pass(segments: readonly Segment[], cancelled: () => boolean): Promise<boolean> {
    const layout = layOut(segments, this.sequences, this, this.vision);
    if (layout.tokens.length === 0) return true;
    const spans = layout.segments.flatMap(({ pictures = [], state, tokens }) =>
      spansWithin(pictures, state.position, state.position + tokens.length),
    );
    if (spans.length > 0) await this.encodePictures(spans, async (): Promise<void> => {});
    if (this.recovery) for (const { state, pictures } of segments) (state as LiveSequence).pictures = pictures;
    if (performance.now() - this.memoryCheckedAt >= MEMORY_CHECK_MS) await this.yieldMemory();
    const rows = layout.tokens.length;
    const hasDrafts = layout.runs.some(({ drafts }): boolean => Boolean(drafts));
    this.weights.lender?.beginPass(hasDrafts ? this.weights.blueprint.needs.chunkToVerify(rows) : rows);
    for (const { state, tokens } of segments)
      this.weights.lender?.extend(state as LiveSequence, state.position + tokens.length);
    this.passes++;
    let finished: boolean;
    try {
      finished = await this.weights.forward(layout, cancelled, this.profiler);
    } catch (error) {
      // After a card's failure, recovery puts the sequences right.
      if (!(error instanceof DeviceFailure)) for (const { state } of segments) (state as LiveSequence).discardPass();
      throw error;
    }
    for (const [run, { state }] of layout.segments.entries()) {
      if (finished) (state as LiveSequence).advance(keptTokens(layout, run));
      else (state as LiveSequence).discardPass();
    }
    return finished;
  }

  private guard(work: () => Promise<void>): Promise<unknown> {
    return this.recovery ? this.recovery.guard(work) : work();
  }

  private async reloadOnCpu(failure: DeviceFailure): Promise<number> {
    const fallback = this.weights.blueprint.cards?.fallback;
    if (!fallback) {
      throw new TierwiseError(
        `The GPU failed, and the model's trunk does not fit in RAM. Raise --ram, or lower --vram. ${failure.message}`,
      );
    }
    await this.cards.giveUp(failure);
    this.weights.ram.stopWarming();
    await this.weights.ram.settle();
    this.weights.free();
    this.weights = new LoadedWeights({ ...fallback, gpu: noGpu(this.cards.declined) }, [], this.machinery);
    await this.weights.load(this.passes === 0 ? this.observer.progress : undefined);
    return this.plan.chunk;
  }

  private async yieldMemory(): Promise<void> {
    this.memoryCheckedAt = performance.now();
    if (this.plan.expertCacheBytes === 0 || memoryLimits().availableBytes >= LOW_MEMORY_BYTES) return;
    this.weights.lender?.stop();
    const freed = await this.weights.ram.shrink(4 * LOW_MEMORY_BYTES);
    if (freed > 0)
      this.observer.notice?.(`The system is short of memory, so the expert cache gave up ${formatBytes(freed)}.`);
  }
}
