import type { Layer } from "../layers/layer.js";
import { MixtureOfExperts } from "../layers/mixture-of-experts.js";
import type { Network } from "../pass/network.js";
import type { Architecture, Builder } from "./builder.js";
import { attention, slidingWindow } from "./parts/attention.js";
import { decoder } from "./parts/decoder.js";
import { DENSE_WIDTH, denseMlp, NUMBERED_EXPERT_NAMES, routedExperts, router } from "./parts/feed-forward.js";
import type { Weights } from "./weights.js";

const experts = (model: Builder, layer: Weights): Layer =>
  new MixtureOfExperts(
    router(model, layer, { name: "block_sparse_moe.gate", renormalize: true }),
    routedExperts(model, layer, model.settings.size(DENSE_WIDTH), NUMBERED_EXPERT_NAMES),
  );

const build = (model: Builder, hasExperts: boolean, window?: number): Network =>
  decoder(model, {
    // GGUF permutes the rows of q and k, which makes neighbours of each pair.
    mixer: attention(model, { rope: { adjacent: model.settings.isGguf }, window: () => window }),
    feedForward: (layer) => (hasExperts ? experts(model, layer) : denseMlp(model, layer)),
  });

export const llama: Architecture = {
  name: ["llama", "llama"],
  // A GGUF calls Mixtral a Llama with experts.
  build: (model: Builder): Network => build(model, model.settings.count(["", "expert_count"]) > 0),
};

/** SmolVLM: a Llama with a vision tower. */
export const idefics3: Architecture = {
  name: ["idefics3", ""],
  build(model: Builder): Network {
    // The first is the tower's, and the others are left over from earlier models.
    model.settings.ignore("scale_factor", "pixel_shuffle_factor", "perceiver_config");
    return build(model, false);
  },
};

export const mixtral: Architecture = {
  name: ["mixtral", ""],
  build: (model: Builder): Network =>
    build(model, true, model.settings.has(["sliding_window", ""]) ? slidingWindow(model) : undefined),
};
