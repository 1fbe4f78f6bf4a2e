import type { Matrix } from "../backends/matrix.js";
import type { Product } from "../backends/operands.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { Layer, Pass } from "./layer.js";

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

/** Multiplies the start of each head of x by that head's matrix, into the start of the same head of `out`. */
export function projectHeads(x: Tensor, matrices: readonly Matrix[], out: Tensor, ops: Ops): void {
  const heads = matrices.length;
  const [{ rows, cols }] = matrices;
  const ofHead = (all: Tensor, head: number, count: number): Tensor =>
    all.sliceColumns((head * all.cols) / heads, count);
  // With each head as a row, one call rounds them all.
  const { planes, quantized } = ops.operand(x.reshape(x.cols / heads).sliceColumns(0, cols), matrices);
  const rounded = quantized?.reshape(heads * quantized.cols);
  ops.kernels.multiply(
    matrices.map(
      (matrix: Matrix, head: number): Product => ({
        matrix,
        input: {
          values: ofHead(x, head, cols),
          planes,
          quantized: rounded && ofHead(rounded, head, rounded.cols / heads),
        },
        out: ofHead(out, head, rows),
      }),
    ),
  );
}

/** One matrix as a layer. */
export const projection = (matrix: Matrix): Layer => ({
  forward: (x: Tensor, { ops }: Pass): Tensor => ops.linear(x, matrix),
});

const matrixOf = (layer: Linear): Matrix => layer.matrix;
