import type { Layer } from "../layers/layer.js";
import { MixtureOfExperts } from "../layers/mixture-of-experts.js";
import type { Network } from "../pass/network.js";
import type { Architecture, Builder } from "./builder.js";
import { attention } from "./parts/attention.js";
import { decoder } from "./parts/decoder.js";
import { denseMlp, EXPERT_WIDTH, hasRouter, routedExperts, router } from "./parts/feed-forward.js";
import type { Weights } from "./weights.js";

/** The settings can leave some layers of the MoE model dense, so each layer goes by whether it has a router. */
function feedForward(model: Builder, layer: Weights): Layer {
  const { settings } = model;
  if (!hasRouter(layer)) return denseMlp(model, layer);
  return new MixtureOfExperts(
    router(model, layer, { renormalize: settings.flag(["norm_topk_prob", "expert_weights_norm"], settings.isGguf) }),
    routedExperts(model, layer, settings.size(EXPERT_WIDTH)),
  );
}

function build(model: Builder): Network {
  if (model.settings.flag(["use_sliding_window", ""], false))
    model.settings.refuse("use_sliding_window is unsupported for this architecture");
  // Some releases state these, and their code reads neither.
  model.settings.ignore("sliding_window", "use_qk_norm");
  return decoder(model, {
    mixer: attention(model, { norm: "each head" }),
    feedForward: (layer) => feedForward(model, layer),
  });
}

export const qwen3: Architecture = { name: ["qwen3", "qwen3"], build };
export const qwen3Moe: Architecture = { name: ["qwen3_moe", "qwen3moe"], build };
