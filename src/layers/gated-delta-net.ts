import type { Matrix } from "../backends/matrix.js";
import type { Gate } from "../backends/operands.js";
import type { Tensor } from "../backends/tensor.js";
import type { Convolution } from "./convolution.js";
import type { DeltaRule } from "./delta-rule.js";
import type { Layer, Pass } from "./layer.js";
import type { Norm } from "./norm.js";

export interface GatedDeltaNetParts {
  /** The queries of all key heads together, and as many for the keys. */
  readonly keyWidth: number;
  readonly queryKeyValue: Matrix;
  readonly gate: Matrix;
  readonly gateKind: Gate;
  readonly alpha: Matrix;
  readonly beta: Matrix;
  /** Both [1, heads]. The rate is negative. */
  readonly decayBias: Tensor;
  readonly decayRate: Tensor;
  readonly convolution: Convolution;
  readonly rule: DeltaRule;
  readonly headNorm: Norm;
  readonly output: Layer;
}

/** Linear attention with one decay per head. */
export class GatedDeltaNet implements Layer {
  constructor(private readonly parts: GatedDeltaNetParts) {}

  forward(x: Tensor, pass: Pass): Tensor {
    const p = this.parts;
    const { ops } = pass;
    const [mixed, gate, decay, beta] = ops.project(x, p.queryKeyValue, p.gate, p.alpha, p.beta);
    const [q, k, v] = p.convolution.apply(mixed, pass).split(p.keyWidth, p.keyWidth, gate.cols);
    ops.kernels.decay(decay, p.decayBias, p.decayRate, decay);
    const y = p.rule.apply({ q, k, v, decay, beta }, pass); // [tokens, heads x valueSize]
    return p.output.forward(ops.gate(p.gateKind, gate, p.headNorm.apply(y, ops, y)), pass);
  }
}
