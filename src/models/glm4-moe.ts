import type { Architecture, Builder } from "./builder.js";
import { attention } from "./parts/attention.js";
import { balancedExperts } from "./parts/balanced-experts.js";
import type { DecoderLayers } from "./parts/decoder.js";
import { decoderWithHead } from "./parts/prediction-head.js";

function layers(model: Builder): DecoderLayers {
  // GLM-4.5-Air does not normalise queries and keys, which in a GGUF shows only in its tensors.
  const hasNorm = (index: number): boolean => model.layer(index).has(["self_attn.q_norm", "attn_q_norm"]);
  const normalizes = model.settings.flag(["use_qk_norm", ""], hasNorm(0) || hasNorm(model.layers));
  return {
    mixer: attention(model, { norm: normalizes ? "each head" : undefined }),
    feedForward: (layer) => balancedExperts(model, layer),
  };
}

export const glm4Moe: Architecture = { name: ["glm4_moe", "glm4moe"], ...decoderWithHead(layers) };
