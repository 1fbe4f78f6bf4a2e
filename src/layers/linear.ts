import type { Matrix } from "../backends/matrix.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";

export interface Linear {
  readonly matrix: Matrix;
  readonly bias?: Tensor;
}

/** Applies several projections to one input, as one job. */
export function project(ops: Ops, x: Tensor, ...layers: Linear[]): Tensor[] {
  const outs = ops.project(x, ...layers.map(matrixOf));
  for (let i = 0; i < layers.length; i++) ops.add(outs[i], layers[i].bias);
  return outs;
}

const matrixOf = (layer: Linear): Matrix => layer.matrix;
