import type { Matrix } from "../backends/matrix.js";
import type { Gate } from "../backends/operands.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { Convolution } from "./convolution.js";
import type { DeltaRule } from "./delta-rule.js";
import type { Layer, Pass } from "./layer.js";
import type { Norm } from "./norm.js";

export interface GatedDeltaNetParts {
  readonly keyHeads: number;
  /** The queries of all key heads together, and as many for the keys. */
  readonly keyWidth: number;
  /** One for the queries, keys and values and one for the gate, or one whose rows are grouped by key head. */
  readonly queryKeyValueGate: readonly Matrix[];
  readonly gateKind: Gate;
  /** One for each, or one whose rows are grouped by key head. */
  readonly betaAlpha: readonly Matrix[];
  /** Both [1, heads]. The rate is negative. */
  readonly decayBias: Tensor;
  readonly decayRate: Tensor;
  readonly convolution: Convolution;
  readonly rule: DeltaRule;
  readonly headNorm: Norm;
  readonly output: Layer;
}

/** Parts of these widths, from rows that hold the first group's share of each, then the second group's, and so on. */
function ungroup(x: Tensor, groups: number, widths: readonly number[], ops: Ops): Tensor[] {
  const shares = x.reshape(x.cols / groups).split(...widths.map((width: number): number => width / groups));
  return shares.map((share: Tensor, i: number): Tensor => ops.copy(share).reshape(widths[i]));
}

/** Linear attention with one decay per head. */
export class GatedDeltaNet implements Layer {
  constructor(private readonly parts: GatedDeltaNetParts) {}

  forward(x: Tensor, pass: Pass): Tensor {
    const p = this.parts;
    const { ops } = pass;
    const projected = ops.project(x, ...p.queryKeyValueGate, ...p.betaAlpha);
    const [mixed, gate] = this.mixedAndGate(projected.slice(0, p.queryKeyValueGate.length), ops);
    const rates = projected.slice(p.queryKeyValueGate.length);
    const heads = p.decayBias.cols;
    const [beta, decay] = rates.length > 1 ? rates : ungroup(rates[0], p.keyHeads, [heads, heads], ops);
    const [q, k, v] = p.convolution.apply(mixed, pass).split(p.keyWidth, p.keyWidth, gate.cols);
    ops.kernels.decay(decay, p.decayBias, p.decayRate, decay);
    const y = p.rule.apply({ q, k, v, decay, beta }, pass); // [tokens, heads x valueSize]
    return p.output.forward(ops.gate(p.gateKind, gate, p.headNorm.apply(y, ops, y)), pass);
  }

  /** The queries, keys and values side by side, as the convolution takes them, and the gate. */
  private mixedAndGate(projected: Tensor[], ops: Ops): Tensor[] {
    if (projected.length > 1) return projected;
    const { keyHeads, keyWidth } = this.parts;
    const [grouped] = projected;
    const valueWidth = grouped.cols / 2 - keyWidth;
    const [q, k, v, gate] = ungroup(grouped, keyHeads, [keyWidth, keyWidth, valueWidth, valueWidth], ops);
    const mixed = grouped.sliceColumns(0, grouped.cols - valueWidth);
    for (const [i, part] of mixed.split(keyWidth, keyWidth, valueWidth).entries()) ops.copy([q, k, v][i], part);
    return [mixed, gate];
  }
}
