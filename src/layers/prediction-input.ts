import type { Matrix } from "../backends/matrix.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { Norm } from "./norm.js";

export interface PredictionInputParts {
  readonly embeddingNorm: Norm;
  /** Of each residual stream on its own. */
  readonly hiddenNorm: Norm;
  /** One for the embedding and the hidden state side by side, or one for each. */
  readonly matrices: readonly [Matrix, Matrix?];
}

/** A prediction head's first step: for each residual stream, a projection of its state and the next token's embedding. */
export class PredictionInput {
  constructor(private readonly parts: PredictionInputParts) {}

  apply(embedded: Tensor /* [tokens, hidden] */, state: Tensor /* [tokens, streams x hidden] */, ops: Ops): Tensor {
    const { embeddingNorm, hiddenNorm, matrices } = this.parts;
    const streams = state.cols / embedded.cols;
    const joined = ops.tensor(streams * embedded.rows, 2 * embedded.cols);
    const [left, right] = joined.split(embedded.cols, embedded.cols);
    for (let stream = 0; stream < streams; stream++) {
      embeddingNorm.apply(embedded, ops, left.everyNthRow(stream, streams));
    }
    ops.copy(hiddenNorm.apply(state, ops, state).reshape(embedded.cols), right);
    const [first, second] = matrices;
    const x = second ? ops.add(ops.linear(left, first), ops.linear(right, second)) : ops.linear(joined, first);
    return x.reshape(state.cols);
  }
}
