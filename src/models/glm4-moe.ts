import type { Network } from "../pass/network.js";
import type { Architecture, Builder } from "./builder.js";
import { attention } from "./parts/attention.js";
import { balancedExperts } from "./parts/balanced-experts.js";
import { decoder } from "./parts/decoder.js";

function build(model: Builder): Network {
  // GLM-4.5-Air does not normalise queries and keys, which in a GGUF shows only in its tensors.
  const normalizes = model.settings.flag(["use_qk_norm", ""], model.layer(0).has(["self_attn.q_norm", "attn_q_norm"]));
  return decoder(model, {
    mixer: attention(model, { norm: normalizes ? "each head" : undefined }),
    feedForward: (layer) => balancedExperts(model, layer),
  });
}

export const glm4Moe: Architecture = { name: ["glm4_moe", "glm4moe"], build };
