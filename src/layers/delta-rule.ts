import type { DeltaRule as Inputs } from "../backends/operands.js";
import type { Tensor } from "../backends/tensor.js";
import type { TensorId } from "./layer.js";
import { type Pass, rowsOf } from "./layer.js";
import type { Norm } from "./norm.js";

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
  apply({ q, k, v, decay, beta }: Omit<Inputs, "keyHeads" | "state">, { ops, runs }: Pass): Tensor {
    const { queryNorm, keyNorm, keyHeads, state } = this.parts;
    queryNorm.apply(q, ops, q);
    keyNorm.apply(k, ops, k);
    const out = ops.tensor(v.rows, v.cols);
    for (const run of runs) {
      const own = (x: Tensor): Tensor => rowsOf(x, run);
      ops.kernels.deltaRule(
        {
          q: own(q),
          k: own(k),
          v: own(v),
          decay: own(decay),
          beta: own(beta),
          keyHeads,
          state: run.state.tensor(state),
        },
        own(out),
      );
    }
    return out;
  }
}
