// Layers with a norm of their own on each side.
import type { Tensor } from "../backends/tensor.js";
import type { Layer, Pass, PendingExperts, RouterScores } from "./layer.js";
import type { Experts } from "./mixture-of-experts.js";
import type { Norm } from "./norm.js";

export const sandwich = (before: Norm | undefined, layer: Layer, after: Norm): Layer => ({
  forward(x: Tensor, pass: Pass): Tensor {
    const y = layer.forward(before?.apply(x, pass.ops) ?? x, pass);
    return after.apply(y, pass.ops, y);
  },
});

export const expertSandwich = (before: Norm, experts: Experts, after: Norm): Experts => ({
  start(x: Tensor, scores: RouterScores, pass: Pass): PendingExperts {
    const routed = experts.start(before.apply(x, pass.ops), scores, pass);
    return {
      finish(): Tensor {
        const y = routed.finish();
        return after.apply(y, pass.ops, y);
      },
    };
  },
});
