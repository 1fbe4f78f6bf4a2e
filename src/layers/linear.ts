import type { Matrix } from "../backends/matrix.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";

export interface Linear {
  readonly matrix: Matrix;
  readonly bias?: Tensor;
}

/** Applies several projections to one input, as one job. */
export const project = (ops: Ops, x: Tensor, ...layers: Linear[]): Tensor[] =>
  ops
    .project(x, ...layers.map((layer: Linear): Matrix => layer.matrix))
    .map((y: Tensor, i: number): Tensor => ops.add(y, layers[i].bias));
