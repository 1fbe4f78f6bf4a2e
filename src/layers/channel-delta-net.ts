import type { Matrix } from "../backends/matrix.js";
import type { Tensor } from "../backends/tensor.js";
import type { Convolution } from "./convolution.js";
import type { DeltaRule } from "./delta-rule.js";
import type { Layer, Pass } from "./layer.js";
import type { Norm } from "./norm.js";

interface Filtered {
  readonly matrix: Matrix;
  readonly convolution: Convolution;
}

export interface ChannelDeltaNetParts {
  readonly query: Filtered;
  readonly key: Filtered;
  readonly value: Filtered;
  readonly beta: Matrix;
  /** Two matrices in turn, for a low rank. The gate may have just one. */
  readonly decay: readonly [Matrix, Matrix];
  readonly gate: readonly [Matrix, Matrix?];
  /** Both [1, heads x keySize]. The rate is negative. */
  readonly decayBias: Tensor;
  readonly decayRate: Tensor;
  /** The least that the decay's logarithm can be, if it is bounded. */
  readonly decayFloor?: number;
  readonly rule: DeltaRule;
  readonly headNorm: Norm;
  readonly output: Layer;
}

/** Linear attention with one decay per key channel, known as KDA. */
export class ChannelDeltaNet implements Layer {
  constructor(private readonly parts: ChannelDeltaNetParts) {}

  forward(x: Tensor, pass: Pass): Tensor {
    const p = this.parts;
    const { ops } = pass;
    const filtered = [p.query, p.key, p.value];
    const [beta, narrowDecay, narrowGate, ...projected] = ops.project(
      x,
      p.beta,
      p.decay[0],
      p.gate[0],
      ...filtered.map(({ matrix }: Filtered): Matrix => matrix),
    );
    const [q, k, v] = filtered.map(
      ({ convolution }: Filtered, i: number): Tensor => convolution.apply(projected[i], pass),
    );
    const decay = ops.linear(narrowDecay, p.decay[1]); // [tokens, heads x keySize]
    ops.kernels.decay(decay, p.decayBias, p.decayRate, decay, p.decayFloor);
    const y = p.rule.apply({ q, k, v, decay, beta }, pass);
    const gate = p.gate[1] ? ops.linear(narrowGate, p.gate[1]) : narrowGate;
    return p.output.forward(ops.gate("sigmoid", gate, p.headNorm.apply(y, ops, y)), pass);
  }
}
