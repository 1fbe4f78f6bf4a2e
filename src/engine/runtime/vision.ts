import type { Backend } from "../../backends/backend.js";
import { Region } from "../../backends/memory.js";
import { Ops } from "../../backends/ops.js";
import { Tensor } from "../../backends/tensor.js";
import { identityOf, modelChanged } from "../../formats/identity.js";
import { ViewDecoder } from "../../formats/pictures/decode.js";
import type { Pixels } from "../../formats/pictures/resample.js";
import { type PictureSpan, type Sight, spansWithin, tokensOf } from "../../formats/pictures/views.js";
import type { Run, RunPictures } from "../../layers/layer.js";
import { TowerPass } from "../../layers/vision.js";
import { sum } from "../../numbers.js";
import { collectGarbage } from "../../platform/garbage.js";
import { heartbeat } from "../../platform/heartbeat.js";
import type { Disk } from "../../store/disk.js";
import type { Trunk } from "../../store/trunk.js";
import type { Arithmetic } from "../planning/sizing.js";
import type { SizedTower } from "../planning/vision.js";

export interface VisionHost {
  readonly cpu: Backend;
  readonly arithmetic: Arithmetic;
  /** The text model's width. */
  readonly hidden: number;
  /** A reader of the tower's own, so that it never waits for the experts' reads. */
  openDisk(): Disk;
  /** Hears how much of the tower's planned memory is unused, before any of it is taken. */
  lend(idleBytes: number): void;
}

/** How many of these tokens one pass can take, whose pictures must all have their embeddings in memory. */
export function rowsWithPictures(spans: readonly PictureSpan[], position: number, rows: number, most: number): number {
  let held = 0;
  for (const { start, tokens } of spansWithin(spans, position, position + rows)) {
    held += tokens;
    if (held > most) return start - position;
  }
  return rows;
}

/** M-RoPE's time, row and column of a token. A picture takes as many positions as its longer side has tokens. */
function positionsAt(spans: readonly PictureSpan[], tokenSide: number, index: number): number[] {
  let saved = 0;
  for (const { start, tokens, view } of spans) {
    if (index < start) break;
    const [within, columns, time] = [index - start, view.crop.width / tokenSide, start - saved];
    if (within < tokens) return [time, time + Math.floor(within / columns), time + (within % columns)];
    saved += tokens - Math.max(columns, tokens / columns);
  }
  return [index - saved, index - saved, index - saved];
}

/** A model's vision tower, which runs on the CPU, and the embeddings of the latest pictures. */
export class Vision {
  readonly sight: Sight;
  /** Views that the tower has run on. */
  encodedViews = 0;
  /** By hash, from the least recently used. */
  private readonly embeddings = new Map<string, Tensor>();
  private readonly loaded = new Set<Trunk>();

  constructor(
    private readonly tower: SizedTower,
    private readonly host: VisionHost,
  ) {
    this.sight = tower.sight(identityOf(tower.source), tower.mostTokens);
  }

  get plannedBytes(): number {
    return this.tower.bytes;
  }

  /** Makes sure of these spans' embeddings. `pause` is awaited now and then, and may throw to stop the work. */
  async encode(spans: readonly PictureSpan[], pause: () => Promise<void>): Promise<void> {
    const { embeddings, host, tower } = this;
    for (const { hash } of spans) {
      const known = embeddings.get(hash);
      if (known && embeddings.delete(hash)) embeddings.set(hash, known);
    }
    if (spans.every(({ hash }: PictureSpan): boolean => embeddings.has(hash))) return;
    if (sum(spans.map(({ tokens }: PictureSpan): number => tokens)) > tower.heldTokens)
      throw new RangeError(`A pass takes pictures of at most ${tower.heldTokens} tokens.`);
    host.lend(0);
    const [decoder, disk] = [new ViewDecoder(), host.openDisk()];
    try {
      for (const span of spans) {
        if (embeddings.has(span.hash)) continue;
        if (span.tokens !== tokensOf(span.view, this.sight)) throw new RangeError("A span does not fit its view.");
        this.makeRoom(span.tokens);
        const pixels = await decoder.pixelsOf(span);
        await collectGarbage();
        embeddings.set(span.hash, await this.runTower(span, pixels, disk, pause));
      }
    } finally {
      await disk.close();
      host.lend(tower.workBytes);
    }
  }

  /** What a sequence's pictures mean to a pass. Those within the pass must be encoded before it runs. */
  forRun(spans: readonly PictureSpan[]): RunPictures {
    const sections = this.tower.ropeSections;
    return {
      rope: sections && {
        positionsAt: (index: number): number[] => positionsAt(spans, this.sight.tokenSide, index),
        axisOf: (pair: number): number => (pair < 3 * sections[pair % 3] ? pair % 3 : 0),
      },
      writeEmbeddings: ({ firstRow, rows, position }: Run, out: Tensor): void => {
        for (const { start, tokens, hash } of spansWithin(spans, position, position + rows)) {
          const own = this.embeddings.get(hash) as Tensor;
          for (let at = Math.max(start, position); at < Math.min(start + tokens, position + rows); at++)
            out.floats(firstRow + at - position).set(own.floats(at - start));
        }
      },
    };
  }

  free(): void {
    for (const { region } of this.embeddings.values()) region.free();
    this.embeddings.clear();
    this.freeWeights();
  }

  private freeWeights(): void {
    for (const { trunk } of this.tower.stages) trunk.free();
    this.loaded.clear();
  }

  private makeRoom(tokens: number): void {
    let held = sum(Array.from(this.embeddings.values(), ({ rows }: Tensor): number => rows));
    for (const [hash, { rows, region }] of this.embeddings) {
      if (held + tokens <= this.tower.heldTokens) return;
      region.free();
      this.embeddings.delete(hash);
      held -= rows;
    }
  }

  private async runTower(span: PictureSpan, pixels: Pixels, disk: Disk, pause: () => Promise<void>): Promise<Tensor> {
    const { shape, stages, keepsWeights } = this.tower;
    const { cpu, arithmetic, hidden } = this.host;
    const arena = new Region(TowerPass.arenaBytes(shape, arithmetic.valueBytes, span.tokens * shape.groupSide ** 2));
    const out = new Tensor(new Region(4 * span.tokens * hidden), 0, span.tokens, hidden);
    try {
      for (const region of [arena, out.region]) region.allocate(cpu);
      const ops = new Ops(cpu.kernels, arena, arithmetic.planes);
      const pass = new TowerPass(shape, ops, arithmetic.valueBytes, pixels, span.view.crop, out);
      for (const { trunk, stage } of stages) {
        if (!this.loaded.has(trunk)) await this.load(trunk, disk);
        for (const _ of stage.run(pass)) {
          heartbeat();
          await pause();
        }
        if (!keepsWeights) this.freeWeights();
      }
      this.encodedViews++;
      return out;
    } catch (error) {
      out.region.free();
      this.freeWeights();
      throw error;
    } finally {
      arena.free();
    }
  }

  /** The file may have been replaced since its header was read, or while these weights were. */
  private async load(trunk: Trunk, disk: Disk): Promise<void> {
    const { source } = this.tower;
    const check = (): void => {
      if (identityOf(source) !== this.sight.identity) throw modelChanged(source.path);
    };
    await trunk.load(this.host.cpu, [], disk, heartbeat).finally(check);
    this.loaded.add(trunk);
  }
}
