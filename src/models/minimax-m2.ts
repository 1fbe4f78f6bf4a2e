import { MixtureOfExperts } from "../layers/mixture-of-experts.js";
import type { Network } from "../pass/network.js";
import type { Architecture, Builder } from "./builder.js";
import { attention } from "./parts/attention.js";
import { decoder } from "./parts/decoder.js";
import { DENSE_WIDTH, expertCount, NUMBERED_EXPERT_NAMES, routedExperts, router } from "./parts/feed-forward.js";
import type { Name } from "./settings.js";
import type { Weights } from "./weights.js";

const ROUTER_BIAS: Name = ["block_sparse_moe.e_score_correction_bias", "exp_probs_b.bias"];

function experts(model: Builder, layer: Weights): MixtureOfExperts {
  const { settings } = model;
  const biased = settings.flag(["use_routing_bias", ""], true);
  return new MixtureOfExperts(
    {
      ...router(model, layer, { name: "block_sparse_moe.gate", renormalize: true }),
      scoring: settings.choice(["scoring_func", ""], ["sigmoid"], "sigmoid"),
      bias: biased ? layer.vector(ROUTER_BIAS, expertCount(model)) : undefined,
    },
    routedExperts(model, layer, settings.size(DENSE_WIDTH), NUMBERED_EXPERT_NAMES),
  );
}

function build(model: Builder): Network {
  const { settings } = model;
  if (settings.count(["shared_intermediate_size", ""]) > 0)
    settings.refuse("a shared expert is unsupported for this architecture");
  if (settings.has(["sliding_window", ""]) || settings.list(["attn_type_list", ""])?.some((type) => type !== 1))
    settings.refuse("only full attention is supported for this architecture");
  settings.choice(["qk_norm_type", ""], ["per_layer"], "per_layer");
  // The router is always a sigmoid.
  settings.ignore("expert_gating_func");
  return decoder(model, {
    mixer: attention(model, {
      norm: settings.flag(["use_qk_norm", ""], true) ? "all heads" : undefined,
      rope: { size: settings.count(["rotary_dim", ""]) || undefined },
    }),
    feedForward: (layer) => experts(model, layer),
  });
}

export const minimaxM2: Architecture = { name: ["minimax_m2", "minimax-m2"], build };
