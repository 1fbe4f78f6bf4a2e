import type { Matrix } from "../backends/matrix.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import { type Layer, type Pass, remember, type Step } from "./layer.js";
import type { Norm } from "./norm.js";

/** The residual streams that lie side by side in `wide`. */
export const streamsOf = (wide: Tensor, count: number): Tensor[] =>
  wide.split(...new Array<number>(count).fill(wide.cols / count));

/** Starts every stream as a copy of x. */
export function widen(x: Tensor, count: number, ops: Ops): Tensor {
  const wide = ops.tensor(x.rows, count * x.cols);
  for (const stream of streamsOf(wide, count)) ops.copy(x, stream);
  return wide;
}

export interface StreamMixerParts {
  readonly streams: number;
  /** Of each stream on its own. */
  readonly norm: Norm;
  /** A narrow network that gives a gate for every column of every stream. */
  readonly down: Matrix;
  readonly up: Matrix;
}

/** Makes one input from several residual streams: their gated mean. */
export class StreamMixer {
  constructor(private readonly parts: StreamMixerParts) {}

  /** Returns the input, and then the normalised streams times each of `others`. */
  mix(wide: Tensor /* [tokens, streams x hidden] */, ops: Ops, ...others: Matrix[]): Tensor[] {
    const { streams, norm, down, up } = this.parts;
    const normed = norm.apply(wide, ops);
    const projected = ops.project(normed, down, ...others);
    for (const y of projected) ops.kernels.mix(y, 1 / streams, y, 0, y);
    const [narrow, ...rest] = projected;
    const gates = ops.linear(ops.gate("sigmoid", narrow, narrow), up); // x σ(x) is SiLU
    return [ops.mean(streamsOf(ops.gate("sigmoid", gates, normed), streams)), ...rest];
  }
}

/** A residual connection over several streams: the layer reads a mix of them, and each takes a share of its result. */
export class HyperConnection implements Step {
  constructor(
    private readonly mixer: StreamMixer,
    private readonly inject: Matrix /* [streams, streams x hidden] */,
    private readonly layer: Layer,
  ) {}

  advance(wide: Tensor, pass: Pass): void {
    const { ops } = pass;
    const [x, shares] = this.mixer.mix(wide, ops, this.inject);
    const y = this.layer.forward(x, pass);
    const share = ops.tensor(y.rows, y.cols);
    streamsOf(wide, shares.cols).forEach((stream: Tensor, i: number): void => {
      ops.kernels.gate("sigmoid", shares.sliceColumns(i, 1), y, share);
      ops.add(stream, share, 2);
    });
  }

  remember(wide: Tensor, pass: Pass): void {
    remember(this.layer, this.mixer.mix(wide, pass.ops)[0], pass);
  }
}
