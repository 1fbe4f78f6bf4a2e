import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import { type Linear, project } from "./linear.js";

/** Both are [tokens, perToken], best expert first. */
export interface Routes {
  readonly experts: Int32Array;
  readonly weights: Float32Array;
  readonly perToken: number;
}

export interface RouterParts {
  readonly scorer: Linear;
  readonly perToken: number;
  /** Whether the chosen experts' weights are scaled to sum to 1. */
  readonly renormalize: boolean;
}

/** Fills `best` with the indices of the largest scores, largest first. Ties go to the lower index. */
function chooseLargest(scores: Float32Array, best: Int32Array): void {
  let filled = 0;
  for (let candidate = 0; candidate < scores.length; candidate++) {
    const score = scores[candidate];
    if (filled === best.length && !(score > scores[best[filled - 1]])) continue;
    let at = filled < best.length ? filled++ : filled - 1;
    for (; at > 0 && score > scores[best[at - 1]]; at--) best[at] = best[at - 1];
    best[at] = candidate;
  }
}

/** Chooses each token's experts, and weighs them by a softmax. */
export class Router {
  constructor(private readonly parts: RouterParts) {}

  async choose(x: Tensor, ops: Ops): Promise<Routes> {
    const { scorer, perToken, renormalize } = this.parts;
    const count = scorer.matrix.rows;
    const logits = await ops.kernels.read(project(ops, x, scorer)[0]);
    const experts = new Int32Array(x.rows * perToken);
    const weights = new Float32Array(x.rows * perToken);
    for (let t = 0; t < x.rows; t++) {
      const scores = logits.subarray(t * count, (t + 1) * count);
      const chosen = experts.subarray(t * perToken, (t + 1) * perToken);
      chooseLargest(scores, chosen);
      const peak = scores[chosen[0]];
      let total = 0;
      if (renormalize) for (const expert of chosen) total += Math.exp(scores[expert] - peak);
      else for (const score of scores) total += Math.exp(score - peak);
      for (let i = 0; i < perToken; i++) weights[t * perToken + i] = Math.exp(scores[chosen[i]] - peak) / total;
    }
    return { experts, weights, perToken };
  }
}
