import type { Tensor } from "../backends/tensor.js";
import type { Layer, Pass } from "./layer.js";
import type { RoutedExperts } from "./routed-experts.js";
import type { Router } from "./router.js";

/** Routed experts, plus an optional expert that every token uses. */
export class MixtureOfExperts implements Layer {
  constructor(
    private readonly router: Router,
    private readonly experts: RoutedExperts,
    private readonly shared?: Layer,
  ) {}

  async forward(x: Tensor /* [tokens, hidden] */, pass: Pass): Promise<Tensor> {
    const routes = await this.router.choose(x, pass.ops);
    const routed = this.experts.start(x, routes, pass); // reads begin here
    const shared = await this.shared?.forward(x, pass);
    return pass.ops.add(await routed(), shared);
  }
}
