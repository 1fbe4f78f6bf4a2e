import { MixtureOfExperts } from "../layers/mixture-of-experts.js";
import type { Network } from "../pass/network.js";
import type { Architecture, Builder } from "./builder.js";
import { attention, slides, slidingWindow } from "./parts/attention.js";
import { decoder } from "./parts/decoder.js";
import {
  denseMlp,
  EXPERT_WIDTH,
  hasRouter,
  routedExperts,
  router,
  SHARED_WIDTH,
  sharedExpert,
} from "./parts/feed-forward.js";
import type { Weights } from "./weights.js";

function experts(model: Builder, layer: Weights): MixtureOfExperts {
  const { settings } = model;
  if (settings.flag(["router_expert_bias", ""], false)) settings.refuse("router_expert_bias is unsupported");
  layer.ignore(["mlp.gate.expert_bias", "exp_probs_b.bias"]);
  return new MixtureOfExperts(
    {
      ...router(model, layer, { renormalize: settings.flag(["norm_topk_prob", "expert_weights_norm"], true) }),
      scoring: settings.choice(["router_score_function", ""], ["sigmoid"], "sigmoid"),
      scale: settings.positive(["", "expert_weights_scale"], 1),
    },
    routedExperts(model, layer, settings.size(EXPERT_WIDTH)),
    sharedExpert(model, layer, "mlp.shared_expert.", settings.size(SHARED_WIDTH)),
  );
}

const isSliding = (model: Builder, index: number): boolean =>
  slides(model, index, index >= 2 && index % 4 !== 1 && index < model.layers - 1);

/** Only the sliding layers use RoPE, unless the settings list others. */
function rotates(model: Builder, index: number): boolean {
  const listed = model.settings.list(["no_rope_layer_indices", "attention.rope_pattern"]);
  if (!listed) return isSliding(model, index);
  return model.settings.isGguf ? Boolean(listed[index]) : !listed.includes(index);
}

function build(model: Builder): Network {
  model.settings.choice(["softmax_type", ""], ["learnable"], "learnable");
  // The router is always a sigmoid, and the count is only a ratio of widths.
  model.settings.ignore("expert_gating_func", "expert_shared_count");
  return decoder(model, {
    mixer: attention(model, {
      norm: "each head",
      sinks: "softmax_offset",
      window: (index) => (isSliding(model, index) ? slidingWindow(model) : undefined),
      rotates: (index) => rotates(model, index),
    }),
    feedForward: (layer) => (hasRouter(layer) ? experts(model, layer) : denseMlp(model, layer)),
  });
}

export const flint: Architecture = { name: ["flint", "flint"], build };
