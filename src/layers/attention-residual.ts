import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { Layer, Pass, Step } from "./layer.js";
import type { Norm } from "./norm.js";

/** Reads a residual stream that holds one sum for each block of layers, by attending over the first few. */
export class BlockReader {
  constructor(
    private readonly blocks: number,
    private readonly probe: Tensor /* [1, hidden] */,
    private readonly epsilon: number,
    private readonly norm: Norm,
  ) {}

  read(stream: Tensor /* [tokens, all blocks x hidden] */, ops: Ops): Tensor {
    const hidden = this.probe.cols;
    const x = ops.tensor(stream.rows, hidden);
    ops.kernels.blend(stream.sliceColumns(0, this.blocks * hidden), this.probe, this.epsilon, x);
    return this.norm.apply(x, ops, x);
  }
}

/** The sum of one block takes a layer's result: as its first term, if the layer `opens` the block. */
export class AttentionResidual implements Step {
  constructor(
    private readonly reader: BlockReader,
    private readonly layer: Layer,
    private readonly block: number,
    private readonly opens: boolean,
  ) {}

  advance(stream: Tensor, pass: Pass): void {
    const y = this.layer.forward(this.reader.read(stream, pass.ops), pass);
    const sum = stream.sliceColumns(this.block * y.cols, y.cols);
    if (this.opens) pass.ops.copy(y, sum);
    else pass.ops.add(sum, y);
  }
}
