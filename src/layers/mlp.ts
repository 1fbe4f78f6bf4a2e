import type { Gate } from "../backends/operands.js";
import type { Tensor } from "../backends/tensor.js";
import type { Layer, Pass } from "./layer.js";
import { type Linear, project } from "./linear.js";

export interface MlpParts {
  readonly gate: Linear;
  readonly up: Linear;
  readonly down: Linear;
  readonly activation: Gate;
  /** One row, whose sigmoid weighs the whole result. */
  readonly outputGate?: Linear;
}

/** The gated feed-forward layer. */
export class Mlp implements Layer {
  constructor(private readonly parts: MlpParts) {}

  forward(x: Tensor, { ops }: Pass): Tensor {
    const { gate, up, down, activation, outputGate } = this.parts;
    const [gates, values, weight] = project(ops, x, gate, up, ...(outputGate ? [outputGate] : []));
    const [y] = project(ops, ops.gate(activation, gates, values), down);
    return weight ? ops.gate("sigmoid", weight, y) : y;
  }
}
