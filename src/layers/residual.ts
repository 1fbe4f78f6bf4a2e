import type { Tensor } from "../backends/tensor.js";
import { type Layer, type Pass, remember, type Step } from "./layer.js";
import type { Norm } from "./norm.js";

/** stream += scale x layer(norm(stream)) */
export class Residual implements Step {
  constructor(
    private readonly norm: Norm,
    private readonly layer: Layer,
    private readonly scale = 1,
  ) {}

  advance(stream: Tensor, pass: Pass): void {
    pass.ops.add(stream, this.layer.forward(this.norm.apply(stream, pass.ops), pass), this.scale);
  }

  remember(stream: Tensor, pass: Pass): void {
    remember(this.layer, this.norm.apply(stream, pass.ops), pass);
  }
}
