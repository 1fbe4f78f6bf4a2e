import type { DeltaRule as Inputs } from "../backends/operands.js";
import type { Tensor } from "../backends/tensor.js";
import type { Pass, TensorId } from "./layer.js";
import type { Norm } from "./norm.js";
import { type Advance, recur } from "./recurrence.js";

export interface DeltaRuleParts {
  /** These scale each head's key to length 1, and its query to 1 / sqrt(keySize). */
  readonly queryNorm: Norm;
  readonly keyNorm: Norm;
  /** Indices: the key head of each head. */
  readonly keyHeads: Tensor;
  readonly state: TensorId;
}

/** The recurrence of linear attention: each head's matrix decays, and learns to map the key to the value. */
export class DeltaRule {
  constructor(private readonly parts: DeltaRuleParts) {}

  /** Normalises `q` and `k` in place. */
  apply({ q, k, v, decay, beta }: Omit<Inputs, "keyHeads" | "state">, pass: Pass): Tensor {
    const { queryNorm, keyNorm, state } = this.parts;
    const { ops } = pass;
    queryNorm.apply(q, ops, q);
    keyNorm.apply(k, ops, k);
    const out = ops.tensor(v.rows, v.cols);
    recur(pass, state, [q, k, v, decay, beta], out, this.advance);
    return out;
  }

  private readonly advance: Advance = ({ kernels }, state, [q, k, v, decay, beta], out) =>
    kernels.deltaRule({ q, k, v, decay, beta, keyHeads: this.parts.keyHeads, state }, out);
}
