import type { Tensor } from "../backends/tensor.js";
import type { TensorId } from "./layer.js";
import { type Pass, rowsOf } from "./layer.js";

/** A short causal filter on each channel, followed by SiLU. */
export class Convolution {
  constructor(
    private readonly weight: Tensor /* [taps, channels] */,
    private readonly history: TensorId /* [taps - 1, channels] */,
  ) {}

  apply(x: Tensor, { ops, runs }: Pass): Tensor {
    const out = ops.tensor(x.rows, x.cols);
    for (const run of runs) {
      ops.kernels.convolve(rowsOf(x, run), this.weight, run.state.tensor(this.history), rowsOf(out, run));
    }
    return out;
  }
}
