import type { Matrix } from "../backends/matrix.js";
import type { Tensor } from "../backends/tensor.js";
import type { Pass, PendingExperts, RouterScores } from "./layer.js";
import type { Experts } from "./mixture-of-experts.js";
import type { Norm } from "./norm.js";

export interface LatentExpertsParts {
  readonly down: Matrix;
  readonly experts: Experts;
  readonly norm?: Norm;
  readonly up: Matrix;
}

/** Experts that work in a space narrower than the model's. */
export class LatentExperts implements Experts {
  constructor(private readonly parts: LatentExpertsParts) {}

  start(x: Tensor, scores: RouterScores, pass: Pass): PendingExperts {
    const { down, experts, norm, up } = this.parts;
    const { ops } = pass;
    const routed = experts.start(ops.linear(x, down), scores, pass);
    return {
      finish(): Tensor {
        const y = routed.finish(); // [tokens, latent]
        return ops.linear(norm?.apply(y, ops, y) ?? y, up);
      },
    };
  }
}
