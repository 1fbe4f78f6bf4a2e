import type { Layer } from "../layers/layer.js";
import type { Architecture, Builder } from "./builder.js";
import { attention } from "./parts/attention.js";
import type { DecoderLayers } from "./parts/decoder.js";
import { gatedDeltaNet, hasFullAttention, hybridNormOffset } from "./parts/delta-net.js";
import { denseMlp, expertsWithGatedShared, hasRouter } from "./parts/feed-forward.js";
import { decoderWithHead } from "./parts/prediction-head.js";
import type { Weights } from "./weights.js";

/** Qwen3-Next, Qwen3.5 and Qwen3.6: gated delta nets, with gated attention in every fourth layer. */
function hybrid(model: Builder, feedForward: (model: Builder, layer: Weights) => Layer): DecoderLayers {
  model.normOffset = hybridNormOffset(model);
  model.settings.choice(["output_gate_type", ""], ["silu", "swish"], "silu");
  const fullAttention = attention(model, { norm: "each head", gated: true });
  return {
    mixer: (layer, index) =>
      hasFullAttention(model, index) ? fullAttention(layer, index) : gatedDeltaNet(model, layer),
    feedForward: (layer) => feedForward(model, layer),
  };
}

export const qwen35: Architecture = {
  name: ["qwen3_5", "qwen35"],
  ...decoderWithHead((model) => hybrid(model, denseMlp)),
};

export const qwen35Moe: Architecture = {
  name: ["qwen3_5_moe", "qwen35moe"],
  ...decoderWithHead((model) => hybrid(model, expertsWithGatedShared)),
};

export const qwen3Next: Architecture = {
  name: ["qwen3_next", "qwen3next"],
  ...decoderWithHead((model) =>
    hybrid(model, (_, layer) => (hasRouter(layer) ? expertsWithGatedShared(model, layer) : denseMlp(model, layer))),
  ),
};
