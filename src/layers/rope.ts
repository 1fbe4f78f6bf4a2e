import type { Tensor } from "../backends/tensor.js";
import type { Pass, PassInput, PassTokens } from "./layer.js";

export interface RopeSettings {
  /** Radians per position, for each pair. Called at first use, since a file may hold part of the answer. */
  frequencies(): Float32Array;
  /** Columns of a head that turn. */
  readonly size: number;
  /** Whether a pair is two neighbours, or a column of each half. */
  readonly adjacent: boolean;
  /** Multiplies what is turned, as YaRN asks. */
  readonly gain: number;
}

/** Rotary position embedding. One object serves all layers, so a pass computes its angles once. */
export class Rope implements PassInput {
  private frequencies?: Float32Array;

  constructor(
    private readonly settings: RopeSettings,
    private readonly delay = 0,
  ) {}

  get cols(): number {
    return this.settings.size;
  }

  /** The same, for rows that stand for a position this much earlier than their own. */
  delayed(positions: number): Rope {
    return new Rope(this.settings, positions);
  }

  /** The same frequencies, for pairs that have a column in each half. */
  inHalves(): Rope {
    return new Rope({ ...this.settings, adjacent: false }, this.delay);
  }

  /** The rotation that undoes this one. */
  reversed(): Rope {
    const frequencies = (): Float32Array => this.settings.frequencies().map((frequency: number): number => -frequency);
    return new Rope({ ...this.settings, frequencies, gain: 1 / this.settings.gain }, this.delay);
  }

  /** Turns the end of each head of each tensor, in place. */
  applyToEnds(pass: Pass, headSize: number, ...tensors: Tensor[]): void {
    const skipped = headSize - this.cols;
    this.apply(pass, headSize, ...tensors.map((x: Tensor): Tensor => x.sliceColumns(skipped, x.cols - skipped)));
  }

  /** Turns the start of each head of each tensor, in place. */
  apply(pass: Pass, headSize: number, ...tensors: Tensor[]): void {
    const angles = pass.input(this);
    for (const x of tensors) pass.ops.kernels.rotate(x, angles, headSize, this.settings.adjacent);
  }

  fill({ runs }: PassTokens, out: Tensor /* [tokens, cosines and sines] */): void {
    const { size, gain } = this.settings;
    this.frequencies ??= this.settings.frequencies();
    const table = out.reshape(out.rows * size).floats(0);
    for (const run of runs) {
      const axes = run.pictures?.rope;
      for (let t = 0; t < run.rows; t++) {
        const index = run.position + t - this.delay;
        const positions = axes?.positionsAt(index);
        for (let i = 0, at = (run.firstRow + t) * size; i < size / 2; i++, at++) {
          const position = axes && positions ? positions[axes.axisOf(i)] : index;
          // Models were trained on angles that are rounded to float32, which shows at distant positions.
          const angle = Math.fround(position * this.frequencies[i]);
          table[at] = Math.cos(angle) * gain;
          table[at + size / 2] = Math.sin(angle) * gain;
        }
      }
    }
  }
}
