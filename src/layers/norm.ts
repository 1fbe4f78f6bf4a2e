import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";

/** RMS norm of each run of `width` columns: a whole row, or each head of it. */
export class Norm {
  constructor(
    private readonly weight: Tensor /* [1, a multiple of width] */,
    private readonly epsilon: number,
    private readonly width: number = weight.cols,
  ) {}

  apply(x: Tensor, ops: Ops, out: Tensor = ops.tensor(x.rows, x.cols)): Tensor {
    ops.kernels.norm(x, this.weight, this.width, this.epsilon, out);
    return out;
  }
}
