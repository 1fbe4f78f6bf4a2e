import type { Tensor } from "../backends/tensor.js";
import type { Pass, TensorId } from "./layer.js";
import { recur } from "./recurrence.js";

/** A short causal filter on each channel, followed by SiLU. */
export class Convolution {
  constructor(
    private readonly weight: Tensor /* [taps, channels] */,
    private readonly history: TensorId /* [taps - 1, channels] */,
  ) {}

  apply(x: Tensor, pass: Pass): Tensor {
    const out = pass.ops.tensor(x.rows, x.cols);
    recur(pass, this.history, [x], out, ({ kernels }, history, [rows], results) =>
      kernels.convolve(rows, this.weight, history, results),
    );
    return out;
  }
}
