import type { Matrix } from "../backends/matrix.js";
import type { StreamWeighing } from "../backends/operands.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { Layer, Pass, Step } from "./layer.js";
import type { Norm } from "./norm.js";

export interface StreamReaderParts extends StreamWeighing {
  /** Of all streams as one vector. */
  readonly wideNorm: Norm;
  readonly logits: Matrix;
  readonly inputNorm: Norm;
}

/** Makes one input from several residual streams: their sum, with weights that depend on them all. */
export class StreamReader {
  constructor(private readonly parts: StreamReaderParts) {}

  /** Also gives the rest of what `weighStreams` makes. */
  read(wide: Tensor /* [tokens, streams x hidden] */, ops: Ops): { x: Tensor; weights: Tensor } {
    const { streams, wideNorm, logits, inputNorm } = this.parts;
    const [x, weights] = [ops.tensor(wide.rows, wide.cols / streams), ops.tensor(wide.rows, logits.rows)];
    const mark = ops.mark();
    ops.kernels.weighStreams(ops.linear(wideNorm.apply(wide, ops), logits), this.parts, weights);
    ops.rewind(mark);
    ops.kernels.combine(wide, weights.sliceColumns(0, streams), x.cols, x);
    return { x: inputNorm.apply(x, ops, x), weights };
  }
}

/**
 * A residual connection over several streams, known as mHC. A matrix whose rows and columns sum to 1 mixes the streams,
 * and each takes a share of the layer's result.
 */
export class BalancedConnection implements Step {
  constructor(
    private readonly reader: StreamReader,
    private readonly layer: Layer,
  ) {}

  advance(wide: Tensor, pass: Pass): void {
    const { ops } = pass;
    const { x, weights } = this.reader.read(wide, ops);
    const streams = wide.cols / x.cols;
    const [, shares, mixing] = weights.split(streams, streams, streams * streams);
    const y = this.layer.forward(x, pass);
    const mixed = ops.tensor(wide.rows, wide.cols);
    ops.kernels.combine(wide, mixing, x.cols, mixed);
    ops.kernels.combine(y, shares, x.cols, wide);
    ops.add(wide, mixed);
  }
}
