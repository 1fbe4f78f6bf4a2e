import { MixtureOfExperts } from "../layers/mixture-of-experts.js";
import type { Network } from "../pass/network.js";
import type { Architecture, Builder } from "./builder.js";
import { attention } from "./parts/attention.js";
import { decoder } from "./parts/decoder.js";
import { DENSE_WIDTH, type ExpertNames, routedExperts, router, USUAL_EXPERT_NAMES } from "./parts/feed-forward.js";

const EXPERTS: ExpertNames = {
  ...USUAL_EXPERT_NAMES,
  stacks: ["block_sparse_moe.input_linear", "block_sparse_moe.output_linear"],
};

function build(model: Builder): Network {
  const { settings } = model;
  if (settings.count(["shared_intermediate_size", "expert_shared_feed_forward_length"]) > 0) {
    settings.refuse("a shared expert is unsupported for this architecture");
  }
  return decoder(model, {
    embeddingScale: settings.positive(["embedding_multiplier", "embedding_scale"], 1),
    residualScale: settings.positive(["residual_multiplier", "residual_scale"], 1),
    logitScale: 1 / settings.positive(["logits_scaling", "logit_scale"], 1),
    // GGUF permutes the rows of q and k, which makes neighbours of each pair.
    mixer: attention(model, {
      scale: settings.positive(["attention_multiplier", "attention.scale"], 1),
      rope: { adjacent: settings.isGguf },
    }),
    feedForward: (layer) =>
      new MixtureOfExperts(
        router(model, layer, { name: "block_sparse_moe.router.layer", renormalize: true }),
        routedExperts(model, layer, settings.size(DENSE_WIDTH), EXPERTS),
      ),
  });
}

export const graniteMoe: Architecture = { name: ["granitemoe", "granitemoe"], build };
