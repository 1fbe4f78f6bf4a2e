import type { Tensor } from "../backends/tensor.js";
import type { Layer, Pass } from "./layer.js";
import type { Router, Routes } from "./router.js";

export interface Experts {
  /** Starts the reads. The function that it returns computes, so other work can go between the two. */
  start(x: Tensor, routes: Routes, pass: Pass): () => Promise<Tensor>;
}

/** Routed experts, plus an optional expert that every token uses. */
export class MixtureOfExperts implements Layer {
  constructor(
    private readonly router: Router,
    private readonly experts: Experts,
    private readonly shared?: Layer,
  ) {}

  async forward(x: Tensor /* [tokens, hidden] */, pass: Pass): Promise<Tensor> {
    const routes = await this.router.choose(x, pass.ops);
    const routed = this.experts.start(x, routes, pass); // reads begin here
    const shared = await this.shared?.forward(x, pass);
    return pass.ops.add(await routed(), shared);
  }
}
