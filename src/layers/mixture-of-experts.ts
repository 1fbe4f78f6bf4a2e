import type { Routing } from "../backends/expert-operands.js";
import type { Gate } from "../backends/operands.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { ExpertBank } from "../store/experts/bank.js";
import type { Layer, Pass, PassInput, PendingExperts, RouterScores } from "./layer.js";
import type { Linear } from "./linear.js";
import { project } from "./linear.js";
import type { Norm } from "./norm.js";

export interface Router extends Routing {
  readonly scorer: Linear;
  /** Of the scorer's input, where that is not the experts' own. */
  readonly norm?: Norm;
  /** Gives each token's experts, where its id decides them and the scores only weigh them. */
  readonly byToken?: PassInput;
}

export interface Experts {
  start(x: Tensor, scores: RouterScores, pass: Pass): PendingExperts;
}

/** Gated feed-forward networks, of which each token uses its router's top k. */
export const expertsOf = (bank: ExpertBank, activation: Gate): Experts => ({
  start: (x: Tensor, scores: RouterScores, pass: Pass): PendingExperts =>
    pass.startExperts(bank, activation, x, scores),
});

/** Routed experts, plus an optional expert that every token uses. */
export class MixtureOfExperts implements Layer {
  constructor(
    private readonly router: Router,
    private readonly experts: Experts,
    private readonly shared?: Layer,
  ) {}

  forward(x: Tensor /* [tokens, hidden] */, pass: Pass): Tensor {
    const { scorer, norm, byToken } = this.router;
    const score = (input: Tensor, ops: Ops): Tensor => project(ops, norm?.apply(input, ops) ?? input, scorer)[0];
    const logits = score(x, pass.ops); // [tokens, experts]
    const routing = byToken ? { ...this.router, given: pass.input(byToken) } : this.router;
    const routed = this.experts.start(x, { logits, routing, input: x, score }, pass);
    // The shared expert is computed while missing experts are read.
    const shared = this.shared?.forward(x, pass);
    return pass.ops.add(routed.finish(), shared);
  }
}
