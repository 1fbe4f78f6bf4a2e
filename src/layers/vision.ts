// A vision transformer. Unlike the text model's layers it is not recorded: its kernels run at once, on the host.
import type { Kernels } from "../backends/kernels.js";
import type { Matrix } from "../backends/matrix.js";
import { roundUp } from "../backends/memory.js";
import type { KvCache } from "../backends/operands.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { Pixels } from "../formats/pictures/resample.js";
import type { Rectangle } from "../formats/pictures/views.js";
import { type Linear, project } from "./linear.js";

/** Only the residual stream and the keys are held for all patches. The rest is computed for this many at a time. */
const BLOCK_PATCHES = 512;
const ROPE_BASE = 10000;

export interface TowerShape {
  readonly width: number;
  readonly heads: number;
  readonly patchSide: number;
  /** A token is a group of this many patches a side. */
  readonly groupSide: number;
  /** The longest row of any layer's input or output, for each patch. */
  readonly widest: number;
  readonly hasRope: boolean;
}

/** Weights that are needed together. `run` yields between blocks of patches, where other work may come in. */
export interface TowerStage {
  run(pass: TowerPass): Iterable<void>;
}

/** One picture's trip through the tower. Patches go in groups, with groups and the patches in each in reading order. */
export class TowerPass {
  readonly rows: number;
  readonly columns: number;
  readonly x: Tensor /* [patches, width] */;
  readonly cache: KvCache;
  readonly angles?: Tensor /* [patches, cosines and sines] */;
  private readonly blockRows: number;
  private readonly ones: Tensor;

  constructor(
    readonly shape: TowerShape,
    readonly ops: Ops<Kernels>,
    valueBytes: number,
    readonly pixels: Pixels,
    readonly crop: Rectangle,
    readonly out: Tensor /* [groups, the text model's width] */,
  ) {
    const { width, heads, patchSide, groupSide, widest, hasRope } = shape;
    [this.rows, this.columns] = [crop.height / patchSide, crop.width / patchSide];
    const [patches, size] = [this.rows * this.columns, width / heads];
    this.blockRows = roundUp(patches / Math.ceil(patches / BLOCK_PATCHES), groupSide ** 2);
    this.x = ops.tensor(patches, width);
    const { region, offset } = ops.tensor(patches, (width * valueBytes) / 2);
    this.cache = {
      region,
      offset,
      heads,
      capacity: patches,
      keySize: size,
      valueAt: size,
      valueSize: size,
      valueBytes,
    };
    this.ones = ops.tensor(1, this.blockRows * widest);
    this.ones.floats(0).fill(1);
    this.angles = hasRope ? this.ropeAngles(size) : undefined;
  }

  /** The most scratch memory that a pass takes. */
  static arenaBytes({ width, heads, groupSide, widest }: TowerShape, valueBytes: number, patches: number): number {
    const blockRows = Math.min(patches, BLOCK_PATCHES + groupSide ** 2);
    const lasting = patches * (4 * width + 2 * width * valueBytes + (4 * width) / heads);
    // A rounded copy of a row is at most as large as the row, plus its padding.
    return lasting + 4 * blockRows * (4 * widest + 8 * width + 512) + 4096;
  }

  rowOf(patch: number): number {
    const side = this.shape.groupSide;
    return Math.floor(patch / (side * this.columns)) * side + (Math.floor(patch / side) % side);
  }

  columnOf(patch: number): number {
    const side = this.shape.groupSide;
    return Math.floor((patch % (side * this.columns)) / side ** 2) * side + (patch % side);
  }

  /** Calls `work` on each block of `x`, and takes its scratch memory back. */
  *eachBlock(work: (x: Tensor, first: number) => void): Iterable<void> {
    for (let first = 0; first < this.x.rows; first += this.blockRows) {
      const mark = this.ops.mark();
      work(this.x.sliceRows(first, Math.min(this.blockRows, this.x.rows - first)), first);
      this.ops.rewind(mark);
      yield;
    }
  }

  /** GELU's tanh form, in place. The kernel is a gate, so it is given ones to act on. */
  gelu(x: Tensor): Tensor {
    this.ops.kernels.gate("gelu", x, this.ones.sliceColumns(0, x.rows * x.cols).reshape(x.cols), x);
    return x;
  }

  rotate(x: Tensor, first: number): void {
    if (this.angles) this.ops.kernels.rotate(x, this.angles.sliceRows(first, x.rows), this.cache.keySize, false);
  }

  /** Half of a head's pairs turn by the patch's row, and the others by its column. */
  private ropeAngles(size: number): Tensor {
    const angles = this.ops.tensor(this.x.rows, size);
    for (let patch = 0; patch < angles.rows; patch++) {
      const row = angles.floats(patch);
      for (let pair = 0; pair < size / 2; pair++) {
        const position = pair < size / 4 ? this.rowOf(patch) : this.columnOf(patch);
        const angle = position * ROPE_BASE ** ((-4 * (pair % (size / 4))) / size);
        [row[pair], row[pair + size / 2]] = [Math.cos(angle), Math.sin(angle)];
      }
    }
    return angles;
  }
}

export class LayerNorm {
  constructor(
    private readonly weight: Tensor,
    private readonly bias: Tensor,
    private readonly epsilon: number,
  ) {}

  apply(x: Tensor, ops: Ops): Tensor {
    const out = ops.tensor(x.rows, x.cols);
    ops.kernels.center(x, out);
    ops.kernels.norm(out, this.weight, x.cols, this.epsilon, out);
    return ops.add(out, this.bias);
  }
}

/** Of each channel, in shares of full brightness. */
export interface Normalisation {
  readonly mean: readonly number[];
  readonly deviation: readonly number[];
}

/** Writes patches from `first` on, each as [channel, frame, y, x]. A still picture's frames are all equal. */
export function writePatches(pass: TowerPass, { mean, deviation }: Normalisation, first: number, out: Tensor): void {
  const { pixels, crop } = pass;
  const side = pass.shape.patchSide;
  const frames = out.cols / (3 * side * side);
  for (let patch = 0; patch < out.rows; patch++) {
    const values = out.floats(patch);
    const [top, left] = [crop.top + pass.rowOf(first + patch) * side, crop.left + pass.columnOf(first + patch) * side];
    for (let line = 0, at = 0; line < 3 * frames * side; line++) {
      const channel = Math.floor(line / (frames * side));
      const start = 3 * ((top + (line % side)) * pixels.width + left) + channel;
      for (let x = 0; x < side; x++)
        values[at++] = (pixels.data[start + 3 * x] / 255 - mean[channel]) / deviation[channel];
    }
  }
}

export class PatchEmbedding implements TowerStage {
  constructor(
    private readonly normalisation: Normalisation,
    /** One for all frames, or one for each. */
    private readonly matrices: readonly Matrix[],
    private readonly bias: Tensor,
    private readonly positions: Tensor /* [a square grid, width] */,
  ) {}

  run(pass: TowerPass): Iterable<void> {
    const { ops } = pass;
    return pass.eachBlock((x: Tensor, first: number): void => {
      const patches = ops.tensor(x.rows, this.matrices[0].cols);
      writePatches(pass, this.normalisation, first, patches);
      this.samplePositions(pass, first, x);
      for (const y of [...ops.project(patches, ...this.matrices), this.bias]) ops.add(x, y);
    });
  }

  /** Stretches the learned grid over the picture, corner to corner, and samples it bilinearly. */
  private samplePositions(pass: TowerPass, first: number, out: Tensor): void {
    const side = Math.sqrt(this.positions.rows);
    const neighbours = (index: number, count: number): [index: number, weight: number][] => {
      const exact = (index * (side - 1)) / Math.max(count - 1, 1);
      return [
        [Math.floor(exact), 1 - (exact % 1)],
        [Math.ceil(exact), exact % 1],
      ];
    };
    const [cells, weights] = [new Int32Array(4 * out.rows), new Float32Array(4 * out.rows)];
    for (let patch = first, at = 0; patch < first + out.rows; patch++) {
      for (const [row, rowWeight] of neighbours(pass.rowOf(patch), pass.rows)) {
        for (const [column, columnWeight] of neighbours(pass.columnOf(patch), pass.columns)) {
          cells[at] = row * side + column;
          weights[at++] = rowWeight * columnWeight;
        }
      }
    }
    pass.ops.kernels.sumRows(this.positions, pass.ops.upload(cells), pass.ops.upload(weights, 4), out);
  }
}

/**
 * Attention without a mask, on the causal kernel: the patches pass for the query heads of a single token, which comes
 * last and so sees every key. The result replaces the queries.
 */
function attendToAll(queries: Tensor /* [patches, heads x size] */, { ops, cache }: TowerPass): Tensor {
  const { heads, keySize: size, capacity } = cache;
  const { rows } = queries;
  const mark = ops.mark();
  const [byHead, out] = [ops.tensor(heads * rows, size), ops.tensor(heads * rows, size)];
  const columnsOf = (head: number): Tensor => queries.sliceColumns(head * size, size);
  for (let head = 0; head < heads; head++) ops.copy(columnsOf(head), byHead.sliceRows(head * rows, rows));
  const inputs = { cache, position: capacity - 1, queries: byHead.reshape(rows * queries.cols), scale: size ** -0.5 };
  ops.kernels.attend(inputs, out.reshape(rows * queries.cols));
  for (let head = 0; head < heads; head++) ops.copy(out.sliceRows(head * rows, rows), columnsOf(head));
  ops.rewind(mark);
  return queries;
}

export class EncoderBlock implements TowerStage {
  constructor(
    private readonly parts: Record<"query" | "key" | "value" | "output" | "up" | "down", Linear> &
      Record<"attentionNorm" | "mlpNorm", LayerNorm>,
  ) {}

  *run(pass: TowerPass): Iterable<void> {
    const p = this.parts;
    const { ops, cache } = pass;
    yield* pass.eachBlock((x: Tensor, first: number): void => {
      const [keys, values] = project(ops, p.attentionNorm.apply(x, ops), p.key, p.value);
      pass.rotate(keys, first);
      ops.kernels.storeKeys(keys, cache, first, 0);
      ops.kernels.storeKeys(values, cache, first, cache.valueAt);
    });
    yield* pass.eachBlock((x: Tensor, first: number): void => {
      const mark = ops.mark();
      const [queries] = project(ops, p.attentionNorm.apply(x, ops), p.query);
      pass.rotate(queries, first);
      ops.add(x, project(ops, attendToAll(queries, pass), p.output)[0]);
      ops.rewind(mark);
      const [hidden] = project(ops, p.mlpNorm.apply(x, ops), p.up);
      ops.add(x, project(ops, pass.gelu(hidden), p.down)[0]);
    });
  }
}

/** x Φ(x), with formula 7.1.26 of Abramowitz and Stegun for the error function, which is good to 1.5e-7. */
function exactGelu(x: number): number {
  const t = 1 / (1 + 0.3275911 * Math.abs(x) * Math.SQRT1_2);
  const series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  const tail = (series * Math.exp((-x * x) / 2)) / 2;
  return x * (x < 0 ? tail : 1 - tail);
}

/** Joins each group's patches, and projects them to the text model's width. */
export class Merger implements TowerStage {
  constructor(
    private readonly norm: LayerNorm,
    private readonly hidden: Linear | undefined,
    private readonly output: Linear,
  ) {}

  run(pass: TowerPass): Iterable<void> {
    const { ops } = pass;
    const patches = pass.shape.groupSide ** 2;
    return pass.eachBlock((x: Tensor, first: number): void => {
      let groups = this.norm.apply(x, ops).reshape(patches * x.cols);
      if (this.hidden) {
        [groups] = project(ops, groups, this.hidden);
        const values = groups.reshape(groups.rows * groups.cols).floats(0);
        for (let i = 0; i < values.length; i++) values[i] = exactGelu(values[i]);
      }
      ops.copy(project(ops, groups, this.output)[0], pass.out.sliceRows(first / patches, groups.rows));
    });
  }
}
